"""Convergence figures, and the learned weights in cleaning."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from scipy.special import expit

from benchmark_utils.ranking import WITH_ADAM
from benchmark_utils.reporting.aggregate import Comparison, Entry
from benchmark_utils.reporting.curves import COSTS
from benchmark_utils.reporting.drawing import COLUMN_WIDTH, PAGE_WIDTH, laid_out, literal
from benchmark_utils.reporting.views import Axis, View

BACKGROUND = "#cfcfcf"
# Before this share of the budget, curves have hardly moved.
FIRST_SHARE = 1e-3
MAX_LABEL = 24


def leaders(comparison: Comparison, view: View, axis: Axis, named: list[Entry]) -> Figure:
    """The named solvers in colour, in front of the others in grey."""
    n_rows = -(-(len(named) + 1) // 4)
    figure = Figure((COLUMN_WIDTH, 2.2 + 0.13 * n_rows), layout="constrained")
    axes = figure.subplots()
    handles, labels = _draw(axes, comparison, view, axis, named)
    if (n_others := len(view.curves) - len(named)) > 0:
        handles.append(Line2D([], [], color=BACKGROUND, linewidth=0.8))
        labels.append(f"{n_others} other{'s' * (n_others > 1)}")
    n_columns = int(np.clip(40 // (max(map(len, labels)) + 1), 2, 4))
    figure.legend(
        handles,
        labels,
        loc="outside lower center",
        ncols=n_columns,
        columnspacing=1,
        handlelength=1.6,
        handletextpad=0.4,
    )
    axes.set(xlabel=COSTS[axis.cost], ylabel=literal(view.label))
    return laid_out(figure)


def on_axes(axes: Axes, comparison: Comparison, view: View, axis: Axis, named: list[Entry]) -> None:
    """As `leaders`, on axes that the caller owns."""
    axes.legend(*_draw(axes, comparison, view, axis, named), fontsize="small", ncols=2)
    axes.set(xlabel=COSTS[axis.cost], ylabel=literal(view.label), title=literal(comparison.title))


def families(comparison: Comparison, view: View, axis: Axis) -> Figure:
    """Every solver by name: one panel per family, on shared axes."""
    groups = comparison.families(list(view.curves)) or {"": list(view.curves)}
    n_columns = min(3, len(groups))
    n_rows = -(-len(groups) // n_columns)
    figure = Figure((PAGE_WIDTH, 2.2 * n_rows + 0.2), layout="constrained")
    panels = figure.subplots(n_rows, n_columns, sharey=True, squeeze=False).ravel()
    for axes, (name, entries) in zip(panels, groups.items(), strict=False):
        handles, labels = _draw(axes, comparison, view, axis, entries)
        axes.legend(handles, labels, loc="lower left", handlelength=1.6, labelspacing=0.25)
        axes.set_title(literal(name))
    for axes in panels[len(groups) :]:
        axes.remove()
    figure.supxlabel(COSTS[axis.cost], fontsize="medium")
    figure.supylabel(literal(view.label), fontsize="medium")
    return laid_out(figure)


def _draw(
    axes: Axes, comparison: Comparison, view: View, axis: Axis, named: list[Entry]
) -> tuple[list[Line2D], list[str]]:
    low, high = _set_scales(axes, comparison, view, axis)
    # An infinite median or band leaves through the top, not through a gap in the line.
    span = (low / 1e3, high * 1e3) if view.is_log else (2 * low - high, 2 * high - low)
    handles = {}
    for place, (entry, curve) in enumerate(view.curves.items()):
        shown = curve.cost > 0 if axes.get_xscale() == "log" else slice(None)
        cost, below, median, above = (
            curve.cost[shown],
            *(np.clip(y[shown], *span) for y in curve[1:]),
        )
        if entry not in named:
            axes.plot(cost, median, color=BACKGROUND, linewidth=0.5, zorder=1)
            continue
        colour, marker, _, is_own = comparison.styles[entry.solver]
        axes.fill_between(cost, below, above, color=colour, alpha=0.18, linewidth=0, zorder=2)
        [handles[entry]] = axes.plot(
            cost,
            median,
            color=colour,
            linewidth=1.6 if is_own else 1.0,
            marker=marker,
            markersize=2.8,
            markevery=_marked(len(cost), place),
            zorder=4 + is_own - place / 1000,
        )
    return list(handles.values()), [_label(entry) for entry in handles]


def _marked(n_points: int, place: int) -> list[int]:
    """The last point, and a few others, staggered between curves."""
    return [*range(place % 5, n_points - 1, 5), n_points - 1] if n_points else []


def _label(entry: Entry) -> str:
    base = entry.solver.removesuffix(WITH_ADAM)
    name = base if len(base) <= MAX_LABEL else f"{base[: MAX_LABEL - 1]}…"
    name += entry.solver.removeprefix(base)
    n_diverged = sum(run.diverged for run in entry.runs)
    name += " (cut)" * entry.is_cut
    return literal(name) + (f" ({n_diverged}/{len(entry.runs)} div.)" if n_diverged else "")


def _set_scales(axes: Axes, comparison: Comparison, view: View, axis: Axis) -> tuple[float, float]:
    costs = np.concatenate([curve.cost for curve in view.curves.values()])
    positive = costs[costs > 0]
    if positive.size > 1 and not _suits_linear_cost(comparison, view, axis):
        ends = [curve.cost[-1] for curve in view.curves.values()]
        first = (
            positive.min()
            if axis.cost == "iterations"
            else max(positive.min(), FIRST_SHARE * np.median(ends))
        )
        axes.set(xscale="log", xlim=(first / 1.1, positive.max() * 1.3))
        axes.xaxis.set_major_locator(LogLocator(numticks=6))
        if positive.max() > 10 * first:
            axes.xaxis.set_minor_locator(NullLocator())
    else:
        axes.xaxis.set_major_locator(MaxNLocator(4))
    low, high = view.frame
    if view.is_log:
        margin = (high / low) ** 0.03
        axes.set(yscale="log", ylim=(low / margin, high * margin))
        axes.yaxis.set_minor_locator(NullLocator())
        if high / low < 50:
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5)))
            axes.yaxis.set_major_formatter(FuncFormatter(lambda y, _: f"{y:g}"))
    else:
        margin = (high - low) * 0.04 or abs(high) * 0.1 or 1
        axes.set_ylim(low - margin, high + margin)
    axes.grid(True)
    axes.set_axisbelow(True)
    return axes.get_ylim()


def _suits_linear_cost(comparison: Comparison, view: View, axis: Axis) -> bool:
    """There, linear convergence is a straight line, unless it is over too soon to be seen."""
    if comparison.ranked_by != "suboptimality" or axis.cost == "iterations":
        return False
    leader, end = next(iter(view.curves.values())), max(c.cost[-1] for c in view.curves.values())
    return bool(leader.cost[np.argmax(leader.median <= 100 * leader.median[-1])] > end / 12)


def weights(solver: str, saved: dict[str, Any]) -> Figure:
    figure = Figure((COLUMN_WIDTH, 2.1), layout="constrained")
    axes = figure.subplots()
    learned, is_right = expit(np.asarray(saved["outer_var"], float)), saved["is_right"]
    for name, chosen, colour in (("Right", is_right, "#1f77b4"), ("Wrong", ~is_right, "#d62728")):
        counts, edges = np.histogram(learned[chosen], 40, (0, 1))
        axes.stairs(
            counts,
            edges,
            fill=True,
            alpha=0.55,
            color=colour,
            label=f"{name} labels ({chosen.sum():,})",
        )
    axes.set(
        xlabel=f"Weight learned by {literal(solver)}",
        ylabel="Training samples",
        yscale="log",
        xlim=(0, 1),
    )
    axes.set_ylim(bottom=0.7)
    figure.legend(loc="outside lower center", ncols=2)
    return laid_out(figure)
