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
    "test_error": "Test error",
    "grad_norm_sq": "Squared norm of the hypergradient",
    "detection_auc": "Detection AUC",
}
# A logarithmic axis pays once the values span this ratio.
LOG_SPAN = 3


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


def offset_below(start: float, lowest: float) -> float:
    """A round number just under `lowest`; gaps to it set close values apart on a log axis."""
    if not 0 < start - lowest < np.inf:
        return 0.0
    digits = 3 - int(np.floor(np.log10(start - lowest)))
    return round(float(np.floor(lowest * 10.0**digits - 0.5)) / 10.0**digits, digits)


def value_scale(comparison_metric: str, start: float, lowest: float) -> tuple[float, str]:
    """What to subtract from a value before its logarithm is drawn, and the label that says so."""
    label = LABELS.get(comparison_metric, comparison_metric)
    offset = 0.0 if comparison_metric == "suboptimality" else offset_below(start, lowest)
    sign = "\N{MINUS SIGN}" if offset > 0 else "+"
    return offset, f"{label} {sign} {abs(offset):.10g}" if offset else label


def view(comparison: Comparison, entries: list[Entry], metric: str, axis: Axis) -> View | None:
    found = {entry: curves.curve(entry.on(axis.machine), metric, axis.cost) for entry in entries}
    drawn = {entry: curve for entry, curve in found.items() if curve is not None}
    values = np.concatenate([np.ravel(curve[1:]) for curve in drawn.values()] or [np.empty(0)])
    values = values[np.isfinite(values)]
    if not values.size:
        return None
    offset, label = 0.0, LABELS.get(metric, metric)
    if metric == "value":
        lowest = min(values.min(), comparison.lowest)
        offset, label = value_scale(comparison.ranked_by, comparison.start, lowest)
    values = values - offset
    medians = [curve.median - offset for curve in drawn.values()]
    bottom, top = values.min(), min(values.max(), _ceiling(medians, metric, values.min()))
    positive = values[values > 0]
    is_log = bool(bottom >= 0 and positive.size and top > LOG_SPAN * positive.min())
    if is_log and bottom == 0:  # An exact zero is drawn on the bottom edge.
        bottom = positive.min() / 2
    shifted = {
        entry: Curve(curve.cost, *np.maximum(np.array(curve[1:]) - offset, bottom))
        for entry, curve in drawn.items()
    }
    return View(shifted, label, is_log, (float(bottom), float(top)))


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
