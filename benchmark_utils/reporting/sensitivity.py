"""Maps of a solver's final value over its step sizes."""

import math

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from benchmark_utils.reporting.aggregate import Score
from benchmark_utils.reporting.drawing import PAGE_WIDTH, literal
from benchmark_utils.reporting.names import differing
from benchmark_utils.reporting.pooling import grouped
from benchmark_utils.reporting.views import LOG_SPAN

STEP_NAMES = ("step_size", "outer_ratio", "step_size_outer")
N_COLUMNS, MAX_TICKS = 5, 4
# Inches: a panel with its labels, and the strip of the colour bar.
PANEL_HEIGHT, FOOTER = 1.3, 0.75
MARKS = {
    "best": {
        "marker": "*",
        "markersize": 6,
        "color": "white",
        "markeredgecolor": "black",
        "markeredgewidth": 0.4,
    },
    "dropped early": {
        "marker": ".",
        "markersize": 3,
        "color": "white",
        "markeredgecolor": "black",
        "markeredgewidth": 0.3,
    },
    "diverged": {"marker": "x", "markersize": 3, "color": "#b00020", "markeredgewidth": 0.7},
    "no value": {"marker": "+", "markersize": 3, "color": "#555555", "markeredgewidth": 0.7},
}


def grids(scores: list[Score]) -> dict[str, list[Score]]:
    """By solver, where there is something to compare."""
    by_solver = grouped(scores, lambda score: score.setting.base)
    return {
        name: some for name, some in by_solver.items() if differing(one.setting for one in some)
    }


def maps(by_solver: dict[str, list[Score]], top: float, label: str) -> Figure:
    """Colours run from the lowest value to `top`."""
    values = np.array([score.value for some in by_solver.values() for score in some])
    values = values[np.isfinite(values)]
    low = min(values[values > 0] if (values >= 0).all() else values, default=1.0)
    scale = LogNorm if top > LOG_SPAN * low > 0 else Normalize
    norm = scale(low, top if top > low else low + abs(low) + 1, clip=True)
    colours = ScalarMappable(norm, colormaps["viridis_r"])
    n_columns = min(N_COLUMNS, len(by_solver))
    n_rows = -(-len(by_solver) // n_columns)
    width, height = (
        max(PAGE_WIDTH * n_columns / N_COLUMNS, PAGE_WIDTH / 2),
        PANEL_HEIGHT * n_rows + FOOTER,
    )
    figure = Figure((width, height))
    # Fixed margins: solving the layout of 26 panels would take longer than all the rest.
    panel = width / n_columns
    for place, (solver, scores) in enumerate(by_solver.items()):
        row, column = divmod(place, n_columns)
        left, bottom = column * panel + 0.47, height - (row + 1) * PANEL_HEIGHT + 0.3
        axes = figure.add_axes(
            (left / width, bottom / height, (panel - 0.57) / width, 0.8 / height)
        )
        _draw(axes, scores, colours)
        axes.set_title(literal(solver), pad=2)
    bar = figure.add_axes((0.2, 0.36 / height, 0.6, 0.08 / height))
    figure.colorbar(colours, bar, orientation="horizontal", label=literal(label)).minorticks_off()
    handles = [Line2D([], [], linestyle="", **mark) for mark in MARKS.values()]  # type: ignore[arg-type]
    figure.legend(
        handles,
        list(MARKS),
        loc="lower center",
        bbox_to_anchor=(0.5, 0.44 / height),
        ncols=len(MARKS),
        columnspacing=0.8,
        handletextpad=0,
    )
    return figure


def _draw(axes: Axes, scores: list[Score], colours: ScalarMappable) -> None:
    """A cell shows the best of the settings that it stands for."""
    varying = differing(score.setting for score in scores)
    names = sorted(varying, key=lambda name: (*STEP_NAMES, name).index(name))[:2]
    across, up = (*names, "")[:2]
    cells = grouped(
        scores, lambda score: tuple(score.setting.parameters.get(n, "") for n in (across, up))
    )
    xs, ys = (sorted({cell[i] for cell in cells}, key=_order) for i in (0, 1))
    image = np.zeros((len(ys), len(xs), 4))
    marked: dict[str, list[tuple[int, int]]] = {name: [] for name in MARKS}
    for (x, y), some in cells.items():
        score = min(
            some,
            key=lambda one: (not one.is_best, one.value == math.inf, not one.is_final, one.value),
        )
        place = xs.index(x), ys.index(y)
        if score.value == math.inf:
            marked["no value" if score.has_no_value else "diverged"].append(place)
            continue
        image[place[::-1]] = colours.to_rgba(np.array(max(score.value, colours.norm.vmin or 0)))
        if score.is_best or not score.is_final:
            marked["best" if score.is_best else "dropped early"].append(place)
    axes.pcolorfast((-0.5, len(xs) - 0.5), (-0.5, len(ys) - 0.5), image)
    for name, places in marked.items():
        axes.plot(*np.reshape(places, (-1, 2)).T, linestyle="", **MARKS[name])  # type: ignore[arg-type]
    for axis, name, values in ((axes.xaxis, across, xs), (axes.yaxis, up, ys)):
        ticks = range(0, len(values), -(-len(values) // (MAX_TICKS - (axis is axes.xaxis))))
        axis.set_ticks(ticks, [_tick(values[i]) for i in ticks], fontsize=5.5)
        axis.set_label_text(literal(name), fontsize=6)
        axis.labelpad = 1
    axes.tick_params(length=1.5, pad=1)


def _order(text: str) -> tuple[float, str]:
    try:
        return float(text), ""
    except ValueError:
        return math.inf, text


def _tick(text: str) -> str:
    number, _ = _order(text)
    if not math.isfinite(number):
        return literal(text[:9])
    if number == 0 or 0.01 <= abs(number) < 1e4:
        return f"{number:.4g}"
    return np.format_float_scientific(number, 1, trim="-", exp_digits=1).replace("+", "")
