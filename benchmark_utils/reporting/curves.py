"""The median and the band of a metric over seeds, along a cost."""

from typing import NamedTuple

import numpy as np

from benchmark_utils.reporting.runs import RecordedRun

COSTS = {"oracle_calls": "Oracle calls", "time": "Time (s)", "iterations": "Iterations"}
HIGHER_IS_BETTER = ("detection_auc",)


class Curve(NamedTuple):
    cost: np.ndarray
    low: np.ndarray
    median: np.ndarray
    high: np.ndarray


def quartiles(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Over the first axis. The outer two are seeds' own values, so infinities do no harm."""
    ordered = np.sort(values, axis=0)
    outer = (len(ordered) - 1) // 4
    return ordered[outer], np.median(ordered, axis=0), ordered[-1 - outer]


def has(run: RecordedRun, column: str) -> bool:
    return column in run.columns and not np.isnan(run.columns[column]).all()


def worst(metric: str) -> float:
    return -np.inf if metric in HIGHER_IS_BETTER else np.inf


def final(run: RecordedRun, metric: str) -> float:
    """A diverged run has the worst of every metric, and a value that is unknown counts as that."""
    is_lost = run.diverged or (metric == "value" and run.value_failure)
    return worst(metric) if is_lost else run.last(metric)


def measured(run: RecordedRun, metric: str) -> np.ndarray:
    """The rows that have this metric, which may be too costly for some, and the last."""
    is_measured = ~np.isnan(run.columns[metric])
    is_measured[-1] = True
    return is_measured


def values_at(run: RecordedRun, metric: str, cost: str, where: np.ndarray) -> np.ndarray:
    """Between its points, and past its end, where a run keeps its final value."""
    costs, values = run.columns[cost], run.columns[metric]
    is_finite = np.isfinite(values) & np.isfinite(costs)
    if not is_finite.any():
        return np.full(len(where), worst(metric))
    costs, values = costs[is_finite], values[is_finite]
    if (values > 0).all():  # Linear convergence stays a straight line.
        found = np.exp(np.interp(where, costs, np.log(values)))
    else:
        found = np.interp(where, costs, values)
    return np.where(
        (where > costs[-1]) & (final(run, metric) == worst(metric)), worst(metric), found
    )


def curve(runs: list[RecordedRun], metric: str, cost: str) -> Curve | None:
    """At the points of the longest run. None if the runs lack the metric or the cost."""
    runs = [run for run in runs if has(run, metric) and has(run, cost)]
    if not runs:
        return None
    longest = max(runs, key=lambda run: run.last(cost))
    costs = longest.columns[cost][measured(longest, metric)]
    return Curve(costs, *quartiles(np.array([values_at(run, metric, cost, costs) for run in runs])))


def cost_to_reach(runs: list[RecordedRun], target: float, cost: str) -> float:
    """The median cost after which `value` stays at most `target`; NaN if it was not counted."""
    costs = []
    for run in runs:
        if has(run, cost):
            rows = measured(run, "value")
            stays = np.minimum.accumulate(run.columns["value"][rows][::-1] <= target)[::-1]
            costs.append(run.columns[cost][rows][stays.argmax()] if stays[-1] else np.inf)
    return float(np.median(costs)) if costs else np.nan
