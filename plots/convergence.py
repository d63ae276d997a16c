from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from benchopt import BasePlot

from benchmark_utils.reporting import curves, views
from benchmark_utils.reporting.aggregate import Comparison, Entry
from benchmark_utils.reporting.benchopt_page import comparisons, inert, option, problems
from benchmark_utils.reporting.names import differing
from benchmark_utils.reporting.styles import ALL_MARKERS

METRICS = ("value", "test_error", "refit_test_error", "grad_norm_sq")
MAX_SETTINGS = 10


def axes(df: pd.DataFrame) -> dict[str, views.Axis]:
    found = dict.fromkeys(axis for one in comparisons(df).values() for axis in views.axes_of(one))
    times = [axis for axis in found if axis.machine]
    return {
        option(f"time on {axis.machine}" if axis.machine and len(times) > 1 else axis.cost): axis
        for axis in dict.fromkeys([*times, *found])
    }


def selections(comparison: Comparison, metric: str) -> dict[str, list[Entry]]:
    entries = comparison.entries(metric)
    grids = {
        option(f"Settings of {solver}"): sorted(settings, key=lambda entry: entry.value)[
            :MAX_SETTINGS
        ]
        for solver, settings in comparison.settings.items()
        if len(settings) > 1
    }
    return (
        {"Leaders": comparison.leaders(entries), "All": entries}
        | {option(name): some for name, some in comparison.families(entries).items()}
        | grids
    )


def selection_names(df: pd.DataFrame) -> list[str]:
    return list(dict.fromkeys(n for one in comparisons(df).values() for n in selections(one, "")))


def metric_names(df: pd.DataFrame) -> list[str]:
    return [name for name in METRICS if f"objective_{name}" in df]


class Plot(BasePlot):
    """Each solver at its best setting: the median over seeds, and the quartiles."""

    name = "Convergence"
    type = "scatter"
    options = {
        "problem": problems,
        "against": lambda df: list(axes(df)),
        "metric": metric_names,
        "solvers": selection_names,
    }

    def plot(
        self, df: pd.DataFrame, problem: str, against: str, metric: str, solvers: str
    ) -> list[dict[str, Any]]:
        view = self._view(df, problem, against, metric, solvers)
        if view is None:
            return []
        settings = differing(entry.setting for entry in view.curves)
        is_grid = solvers.startswith("Settings of")
        traces = []
        for place, (entry, curve) in enumerate(view.curves.items()):
            label = entry.setting.listed(settings) if is_grid else entry.solver
            label += " (cut)" * entry.is_cut
            # The page fits its axes to the data, so what blows up is held at the top.
            shown = np.isfinite(curve.median) & (curve.cost > curve.cost[0])
            low, median, high = (_rounded(np.clip(y[shown], *view.frame)) for y in curve[1:])
            style = comparisons(df)[problem].styles[entry.solver]
            colour = f"C{place}" if is_grid else style.colour
            marker = place if is_grid else ALL_MARKERS.index(style.marker)
            traces.append(
                {"label": inert(label), "color": colour, "marker": marker}
                | {"x": _rounded(curve.cost[shown]), "y": median, "y_low": low, "y_high": high}
            )
        return traces

    def get_metadata(
        self, df: pd.DataFrame, problem: str, against: str, metric: str, solvers: str
    ) -> dict[str, Any]:
        view = self._view(df, problem, against, metric, solvers)
        return {
            "title": inert(comparisons(df)[problem].title),
            "xlabel": curves.COSTS[axes(df)[against].cost],
            "ylabel": inert(view.label) if view else metric,
            "scale": "loglog",
        }

    def _view(
        self, df: pd.DataFrame, problem: str, against: str, metric: str, solvers: str
    ) -> views.View | None:
        comparison = comparisons(df)[problem]
        return _cached_view(comparison, solvers, metric, axes(df)[against])


@lru_cache(maxsize=1)
def _cached_view(
    comparison: Comparison, solvers: str, metric: str, axis: views.Axis
) -> views.View | None:
    """benchopt asks for the labels and then for the curves."""
    return views.view(comparison, selections(comparison, metric).get(solvers, []), metric, axis)


def _rounded(numbers: np.ndarray) -> list[float]:
    """Every combination of options is embedded in the page."""
    return [float(f"{number:.4g}") for number in numbers]
