"""Result files as tables, curves and figures."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.axes import Axes

from benchmark_utils.bridge.internals import ROOT
from benchmark_utils.parameters import InputError, unknown_name
from benchmark_utils.reporting import curves, figures, files, leaderboard, views
from benchmark_utils.reporting.aggregate import Comparison, compare
from benchmark_utils.reporting.command import ReportOptions, write_report
from benchmark_utils.reporting.notes import notes_on
from bilevel_bench.importing import own_modules


class Report:
    """Each solver at its best setting on each problem, as in `bilevel-bench report`."""

    def __init__(self, results: list[Path], stored: Sequence[Path] = ()) -> None:
        self._results, self._stored = results, tuple(stored)
        comparisons = compare(*files.read_all(results, stored))
        self._comparisons = {one.title: one for one in comparisons if one.runs}
        if not self._comparisons:
            raise InputError("these files hold no run; add a result file of `benchopt run`.")

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row per problem and solver, best first. The numbers are medians over seeds."""
        return self._stacked(
            {t: leaderboard.table(one, one.default_target) for t, one in self._comparisons.items()}
        )

    @cached_property
    def curves(self) -> pd.DataFrame:
        """One row per evaluation of each run behind the table. `run` numbers a solver's seeds."""
        return self._stacked({title: _curves(one) for title, one in self._comparisons.items()})

    @property
    def notes(self) -> list[str]:
        """What to know before trusting the table."""
        items = self._comparisons.items()
        return [f"{title}: {note}" for title, one in items for note in notes_on(one)]

    def plot(
        self,
        metric: str = "value",
        against: str = "oracle_calls",
        problem: str | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """The median of a metric against "oracle_calls", "time" or "iterations", with quartiles.

        `problem` is one of the table's, and is needed only if it has several.
        """
        comparison = self._comparison(problem)
        if against not in curves.COSTS:
            raise unknown_name("cost", against, curves.COSTS)
        axis, *others = (axis for axis in views.axes_of(comparison) if axis.cost == against)
        if others:
            raise InputError("these times come from several machines; plot against oracle_calls.")
        view = views.view(comparison, comparison.entries(metric), metric, axis)
        if view is None:
            known = {n for run in comparison.runs for n in run.columns if curves.has(run, n)}
            if metric not in known:
                raise unknown_name("metric", metric, known)
            raise InputError(f"no run has a finite {metric} against {against}.")
        ax = ax or pyplot.subplots(layout="constrained")[1]
        figures.on_axes(ax, comparison, view, axis, comparison.leaders(list(view.curves)))
        return ax

    def save(self, folder: str | Path = "report") -> Path:
        """Write the figures, the tables and their page, whose path is returned."""
        with own_modules():
            return write_report(self._results, ReportOptions(Path(folder)))

    def __repr__(self) -> str:
        shown = self.table[["problem", "rank", "solver", "value", "seeds"]].to_string(index=False)
        return "\n".join([shown, *self.notes])

    def _comparison(self, problem: str | None) -> Comparison:
        if problem is None and len(self._comparisons) == 1:
            [problem] = self._comparisons
        if problem is None:
            raise InputError(f"choose a problem: {' or '.join(map(repr, self._comparisons))}.")
        if problem not in self._comparisons:
            raise unknown_name("problem", problem, self._comparisons)
        return self._comparisons[problem]

    @staticmethod
    def _stacked(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
        return pd.concat(tables, names=["problem"]).reset_index(0).reset_index(drop=True)


def _curves(comparison: Comparison) -> pd.DataFrame:
    def rows(solver: str, number: int, run: Any) -> pd.DataFrame:
        known = {name: v for name, v in run.recorded.items() if not np.isnan(v).all()}
        backend = run.details.get("backend")
        return pd.DataFrame({"solver": solver, "run": number, **known, "backend": backend})

    entries = comparison.entries()
    return pd.concat(rows(e.solver, *numbered) for e in entries for numbered in enumerate(e.runs))


def read_results(*results: str | Path) -> Report:
    """Compare the runs in result files of `benchopt run`. Tuning records may be among them.

    A path that does not exist here is looked for in the benchmark, which holds the stored results.

    >>> report = bb.read_results("results/ijcnn1.parquet")
    >>> len(report.table), report.table["rank"][0]
    (26, np.int64(1))
    >>> report.curves.query("solver == 'SABA'")["run"].nunique()
    5
    >>> report.plot().get_xlabel()
    'Oracle calls'
    """
    with own_modules():
        return Report(list(map(_located, results)))


def _located(file: str | Path) -> Path:
    if not isinstance(file, str | Path):
        raise InputError(f"each argument must be the path of a file, not {type(file).__name__}.")
    for path in (Path(file).expanduser(), ROOT / file):
        if path.is_file():
            return path.resolve()
    raise InputError(f"there is no file {file}.")
