"""From runs to a comparison per problem: each solver at its best setting, over its seeds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from benchmark_utils.ranking import best_of, steadiest
from benchmark_utils.reporting import curves
from benchmark_utils.reporting.names import Name, ProblemKey, problem_titles
from benchmark_utils.reporting.peer import NO_METRIC
from benchmark_utils.reporting.pooling import UNDIGESTED, PooledRuns, grouped, pools
from benchmark_utils.reporting.runs import RecordedRun
from benchmark_utils.reporting.styles import Style, styles_of

N_LEADERS = 7
# The default target leaves this share of the way from the start to the best final value.
TOLERANCE, EXACT_TOLERANCE = 1e-2, 1e-6


class Score(NamedTuple):
    """A setting's median value: at the budget if `is_final`, else where a tuning dropped it."""

    problem: ProblemKey
    setting: Name
    value: float
    is_final: bool
    is_best: bool
    has_no_value: bool = False
    solver_digest: str = ""
    # If the solver has no best setting: that it skipped or failed, and why.
    absence: str = ""


@dataclass(eq=False)
class Entry:
    """One setting of a solver, with one run per seed."""

    runs: list[RecordedRun]
    is_cut: bool = False

    @property
    def solver(self) -> str:
        return self.runs[0].solver

    @property
    def setting(self) -> Name:
        return self.runs[0].setting

    @cached_property
    def value(self) -> float:
        return float(np.median(self.finals("value")))

    @property
    def has_no_value(self) -> bool:
        """Its median is unknown, for values that could not be computed and not for divergence."""
        n_diverged = sum(run.diverged for run in self.runs)
        return self.value == np.inf and 2 * n_diverged < len(self.runs)

    def finals(self, metric: str) -> np.ndarray:
        return np.array([curves.final(run, metric) for run in self.runs])

    def on(self, machine: str | None) -> list[RecordedRun]:
        return [run for run in self.runs if machine in (None, run.machine)]


@dataclass(eq=False)
class Comparison:
    """`styles` has each solver's look. `apart` has the titles of the dataset's other tables.

    `tuning` has the scores of tunings on this problem, by the code that its runs show.
    """

    key: ProblemKey
    title: str
    pool: PooledRuns
    styles: dict[str, Style]
    apart: list[str] = field(default_factory=list)
    tuning: list[Score] = field(default_factory=list)

    @cached_property
    def settings(self) -> dict[str, list[Entry]]:
        """Every entry, by solver. Cut runs stand in only for a solver that has no other."""
        complete = {run.solver for run in self.pool.complete}
        runs = self.pool.complete + [run for run in self.pool.cut if run.solver not in complete]
        by_setting = grouped(runs, lambda run: str(run.setting)).values()
        entries = (Entry(some, is_cut=some[0].solver not in complete) for some in by_setting)
        return grouped(entries, lambda entry: entry.solver)

    @cached_property
    def runs(self) -> list[RecordedRun]:
        return [run for entries in self.settings.values() for one in entries for run in one.runs]

    @property
    def objective(self) -> Name:
        return Name.parse(self.key.objective)

    @cached_property
    def start(self) -> float:
        firsts = [first for run in self.runs if not np.isnan(first := run.columns["value"][0])]
        return float(np.median(firsts)) if firsts else np.nan

    @property
    def ranked_by(self) -> str:
        """The metric that `value` repeats."""
        return self.key.metric

    @cached_property
    def _best(self) -> list[Entry]:
        def is_stable(entry: Entry) -> bool:
            return bool(np.isfinite(entry.finals("value")).all())

        return [self._best_of(steadiest(some, is_stable)) for some in self.settings.values()]

    @cached_property
    def cut(self) -> list[Entry]:
        return [entry for entry in self._best if entry.is_cut and entry not in self.unranked]

    @cached_property
    def unranked(self) -> list[Entry]:
        """A loss at a z that was itself fitted to it says nothing of h(x)."""
        if self.ranked_by == "validation_loss":
            return [entry for entry in self._best if entry.runs[0].z_descends_f]
        return self._best if self.ranked_by == NO_METRIC else []

    @cached_property
    def ranking(self) -> list[Entry]:
        ranking, rest = [], [one for one in self._best if one not in self.unranked + self.cut]
        while rest:
            ranking.append(self._best_of(rest))
            rest.remove(ranking[-1])
        return ranking

    @cached_property
    def machines(self) -> list[str]:
        return list(dict.fromkeys(run.machine for entry in self._best for run in entry.runs))

    @property
    def default_target(self) -> float:
        if self.ranked_by == "suboptimality":
            return float(f"{EXACT_TOLERANCE * self.start:.1g}")
        best = min([self.start, *(entry.value for entry in self.ranking)])
        margin = TOLERANCE * (self.start - best)
        if not 0 < margin < np.inf:
            return best
        return round(best + margin, 1 - int(np.floor(np.log10(margin))))

    def entries(self, metric: str = "") -> list[Entry]:
        """Each solver's best entry, if `metric` is fair to compare it by."""
        fitted = [] if metric in ("value", "validation_loss") else self.unranked
        return self.ranking + self.cut + fitted

    def is_tuned(self, entry: Entry) -> bool | None:
        """None if its file is too old, or too foreign, to tell."""
        flags = {run.details.get("tuned") for run in entry.runs}
        best = (one.setting.without("eval_freq") for one in self.tuning if one.is_best)
        if True in flags or len(self.settings[entry.solver]) > 1 or entry.setting in best:
            return True
        return False if False in flags else None

    def leaders(self, entries: list[Entry]) -> list[Entry]:
        """Few enough to tell apart: the first ones, and always the user's own solvers."""
        if len(entries) <= N_LEADERS + 1:
            return entries
        return [
            one
            for place, one in enumerate(entries)
            if place < N_LEADERS or self.styles[one.solver].is_own
        ]

    def families(self, entries: list[Entry]) -> dict[str, list[Entry]]:
        """A solver that declares no family joins them all."""
        members = grouped(entries, lambda entry: self.styles[entry.solver].family)
        others = members.pop("", [])
        return {name: members[name] + others for name in sorted(members)}

    def scores(self) -> list[Score]:
        return [
            Score(
                self.key, entry.setting, entry.value, True, entry in self._best, entry.has_no_value
            )
            for entries in self.settings.values()
            for entry in entries
            if not entry.is_cut
        ]

    def _best_of(self, entries: Sequence[Entry]) -> Entry:
        def scores(entries: Sequence[Entry], halvings: int) -> list[float]:
            if not halvings:
                return [entry.value for entry in entries]
            runs = [run for entry in entries for run in entry.runs]
            by_calls = (
                self.objective.parameters.get("max_calls", "None") != "None"
                or len({run.machine for run in runs}) > 1
            )
            cost = (
                "oracle_calls"
                if by_calls and all(curves.has(run, "oracle_calls") for run in runs)
                else "time"
            )
            where = np.array([max(run.last(cost) for run in runs) / 2**halvings])
            return [
                float(
                    np.median([curves.values_at(run, "value", cost, where) for run in entry.runs])
                )
                for entry in entries
            ]

        return best_of(
            entries, scores, self.start, self.objective.parameters.get("dtype", "float32")
        )


def compare(runs: list[RecordedRun], scores: Sequence[Score] = ()) -> list[Comparison]:
    """A problem that was tuned and has no run gets an empty comparison."""
    tuned = {score.problem for score in scores}
    found = pools(runs)
    found |= {
        key: PooledRuns([], [], [])
        for key in tuned
        if not any(fits(key, k, found[k]) for k in found)
    }
    keys, styles = sorted(found), styles_of(runs)
    titles = dict(zip(keys, problem_titles(keys), strict=True))
    return [
        Comparison(
            key,
            titles[key],
            found[key],
            styles,
            [titles[other] for other in keys if other != key and other.dataset == key.dataset],
            _tuning(scores, {one for one in tuned if fits(one, key, found[key])}, found[key]),
        )
        for key in keys
    ]


def _tuning(scores: Sequence[Score], problems: set[ProblemKey], pool: PooledRuns) -> list[Score]:
    outdated = {run.details.get("solver_digest") for run in pool.outdated}
    outdated -= {run.details.get("solver_digest") for run in pool.complete + pool.cut}
    return [one for one in scores if one.problem in problems and one.solver_digest not in outdated]


def fits(tuned: ProblemKey, problem: ProblemKey, pool: PooledRuns) -> bool:
    """Whether a tuning was on this problem. A record of format 1 goes with runs of format 1."""
    budgets = (Name.parse(key.objective).without("max_runs", "timeout") for key in (tuned, problem))
    if tuned.dataset != problem.dataset or next(budgets) != next(budgets):
        return False
    if tuned.metric or tuned == problem:
        has_data = tuned.data == problem.data or problem.data.startswith(UNDIGESTED)
        return tuned.metric == problem.metric and has_data
    return any("format" not in run.details for runs in pool for run in runs)
