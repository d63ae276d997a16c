"""What the report holds for one problem."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from benchmark_utils.reporting import curves, figures, sensitivity, views
from benchmark_utils.reporting.aggregate import Comparison
from benchmark_utils.reporting.files import final_results
from benchmark_utils.reporting.leaderboard import machine_suffixes

DEFAULT_METRICS = ("value", "test_error", "refit_test_error")


class Panel(NamedTuple):
    name: str
    caption: str
    figure: Figure


def panels(comparison: Comparison, metrics: tuple[str, ...], name_all: bool) -> Iterator[Panel]:
    if comparison.runs:
        for metric in metrics:
            # Further metrics get one figure, against the cost that holds on any machine.
            yield from _convergence(comparison, metric, name_all, every_cost=metric == metrics[0])
        yield from _weights(comparison)
    yield from _sensitivity(comparison)


def _convergence(
    comparison: Comparison, metric: str, name_all: bool, every_cost: bool
) -> Iterator[Panel]:
    suffixes, wide = machine_suffixes(comparison), []
    for axis in views.axes_of(comparison):
        view = views.view(comparison, comparison.entries(metric), metric, axis)
        if view is None:
            continue
        name = f"{metric}_vs_{axis.cost}_{suffixes.get(axis.machine or '', '')}".rstrip("_")
        caption = f"{view.label} against {curves.COSTS[axis.cost].lower()}"
        caption += f", on {axis.machine}" if axis.machine else ""
        entries = list(view.curves)
        named = entries if name_all else comparison.leaders(entries)
        yield Panel(name, caption, figures.leaders(comparison, view, axis, named))
        if len(named) < len(entries) and axis.cost != "iterations" and every_cost:
            wide.append(
                Panel(
                    f"{name}_by_family",
                    f"{caption}, by family",
                    figures.families(comparison, view, axis),
                )
            )
        if not every_cost:
            break
    yield from wide


def _weights(comparison: Comparison) -> Iterator[Panel]:
    """Of the best-ranked run that has them."""
    for entry in comparison.entries():
        for run in entry.runs:
            if (
                curves.has(run, "detection_auc")
                and not run.diverged
                and "is_right" in (saved := final_results(run))
            ):
                caption = f"Final weights of right and wrong labels, in one run of {entry.solver}"
                yield Panel("weights", caption, figures.weights(entry.solver, saved))
                return


def _sensitivity(comparison: Comparison) -> Iterator[Panel]:
    tuned = [score for score in comparison.tuning if not score.absence]
    # A solver's grid of full runs says more than its tuning record.
    grids = sensitivity.grids(tuned) | sensitivity.grids(comparison.scores())
    for entry in comparison.unranked:
        grids.pop(entry.solver, None)
    if not grids:
        return
    values = np.array([score.value for scores in grids.values() for score in scores])
    finite = values[np.isfinite(values)] if np.isfinite(values).any() else np.ones(1)
    start = float(np.quantile(finite, 0.8))
    if comparison.runs and np.isfinite(comparison.start):
        start = comparison.start
    label = views.LABELS.get(comparison.ranked_by, "value")
    caption = "Median final value over each grid; a cell shows its best setting"
    yield Panel("sensitivity", caption, sensitivity.maps(grids, start, label))
