"""What a convergence plot shows, whichever library draws it."""

from typing import NamedTuple

import numpy as np

from benchmark_utils.reporting import curves
from benchmark_utils.reporting.aggregate import Comparison, Entry
from benchmark_utils.reporting.curves import Curve

LABELS = {
    "suboptimality": "h(x) \N{MINUS SIGN} min h",
    "value_func": "h(x)",
    "validation_loss": "Validation loss",
    "retrained_loss": "Validation loss after retraining",
    "test_error": "Test error of the solver's z",
    "refit_test_error": "Test error of the z fitted at x",
    "grad_norm_sq": "Squared norm of the hypergradient",
    "detection_auc": "Detection AUC",
}
# A logarithmic axis pays once the values span this ratio.
LOG_SPAN = 10


class Axis(NamedTuple):
    """Times belong to one machine; the other costs to none."""

    cost: str
    machine: str | None = None


class View(NamedTuple):
    """`frame` is the range of y worth showing: blown-up curves leave it."""

    curves: dict[Entry, Curve]
    label: str
    is_log: bool
    frame: tuple[float, float]


def axes_of(comparison: Comparison) -> list[Axis]:
    times = [Axis("time", machine) for machine in comparison.machines]
    return [Axis("oracle_calls"), *times, Axis("iterations")]


def view(comparison: Comparison, entries: list[Entry], metric: str, axis: Axis) -> View | None:
    found = {entry: curves.curve(entry.on(axis.machine), metric, axis.cost) for entry in entries}
    drawn = {entry: curve for entry, curve in found.items() if curve is not None}
    values = np.concatenate([np.ravel(curve[1:]) for curve in drawn.values()] or [np.empty(0)])
    values = values[np.isfinite(values)]
    if not values.size:
        return None
    name = comparison.ranked_by if metric == "value" else metric
    medians = [curve.median for curve in drawn.values()]
    bottom, top = values.min(), min(values.max(), _ceiling(medians, metric, values.min()))
    positive = values[values > 0]
    is_log = bool(bottom >= 0 and positive.size and top > LOG_SPAN * positive.min())
    if is_log and bottom == 0:  # An exact zero is drawn on the bottom edge.
        bottom = positive.min() / 2
    clipped = {
        entry: Curve(curve.cost, *np.maximum(np.array(curve[1:]), bottom))
        for entry, curve in drawn.items()
    }
    return View(clipped, LABELS.get(name, name), is_log, (float(bottom), float(top)))


def _ceiling(medians: list[np.ndarray], metric: str, bottom: float) -> float:
    """A little above the start, so that a curve that blows up does not flatten the others."""
    start = max(median[0] for median in medians)
    if metric in curves.HIGHER_IS_BETTER or start <= bottom:
        return np.inf
    typical_end = np.median([median[-1] for median in medians])
    if metric.endswith("_error") and bottom < typical_end < start:
        # Error rates fall at once from chance level, and differ by a point or two.
        return float(min(start, 3 * typical_end - bottom))
    return float(start + abs(start) / 2)
