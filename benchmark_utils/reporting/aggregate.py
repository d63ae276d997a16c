"""From runs to a comparison per problem: each solver at its best setting, over its seeds."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from benchmark_utils.ranking import best_of
from benchmark_utils.reporting import curves
from benchmark_utils.reporting.names import Name, problem_titles
from benchmark_utils.reporting.runs import RecordedRun, newest
from benchmark_utils.reporting.styles import Style, styles_of

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
N_LEADERS = 7
# The default target leaves this share of the way from the start to the best final value.
TOLERANCE, EXACT_TOLERANCE = 1e-2, 1e-6


class Score(NamedTuple):
    """A setting's median value: at the budget if `is_final`, else where a tuning dropped it."""

    problem: tuple[str, str]
    setting: Name
    value: float
    is_final: bool
    is_best: bool


@dataclass(eq=False)
class Entry:
    """One setting of a solver, with one run per seed."""

    runs: list[RecordedRun]

    @property
    def solver(self) -> str:
        return self.runs[0].solver

    @property
    def setting(self) -> Name:
        return Name.parse(self.runs[0].setting)

    @cached_property
    def value(self) -> float:
        return float(np.median(self.finals("value")))

    def finals(self, metric: str) -> np.ndarray:
        return np.array([curves.final(run, metric) for run in self.runs])

    def on(self, machine: str | None) -> list[RecordedRun]:
        return [run for run in self.runs if machine in (None, run.machine)]


@dataclass(eq=False)
class Comparison:
    """`settings` has every entry, and `styles` its look, by solver."""

    key: tuple[str, str]
    title: str
    settings: dict[str, list[Entry]]
    styles: dict[str, Style]

    @cached_property
    def runs(self) -> list[RecordedRun]:
        return [run for entries in self.settings.values() for one in entries for run in one.runs]

    @property
    def objective(self) -> Name:
        return Name.parse(self.key[1])

    @cached_property
    def start(self) -> float:
        return float(np.median([run.columns["value"][0] for run in self.runs]))

    @cached_property
    def lowest(self) -> float:
        """Of any ranked run at any point, so the same for every figure."""
        values = (run.columns["value"] for entry in self.ranking for run in entry.runs)
        return float(min(map(np.nanmin, values), default=self.start))

    @cached_property
    def ranked_by(self) -> str:
        """The metric that `value` repeats."""
        first = self.runs[0].columns
        names = ("suboptimality", "value_func", "validation_loss")
        return next((n for n in names if n in first and first[n][0] == first["value"][0]), "value")

    @cached_property
    def _best(self) -> list[Entry]:
        return [self._best_of(entries) for entries in self.settings.values()]

    @cached_property
    def unranked(self) -> list[Entry]:
        """A loss at a z that was itself fitted to it says nothing of h(x)."""
        if not self.runs or self.ranked_by != "validation_loss":
            return []
        return [entry for entry in self._best if entry.runs[0].z_descends_f]

    @cached_property
    def ranking(self) -> list[Entry]:
        ranking, rest = [], [entry for entry in self._best if entry not in self.unranked]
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
        return self.ranking + ([] if metric in ("value", "validation_loss") else self.unranked)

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
            Score(self.key, entry.setting, entry.value, True, entry in self._best)
            for entries in self.settings.values()
            for entry in entries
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


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def compare(
    runs: list[RecordedRun], other_problems: Iterable[tuple[str, str]] = ()
) -> list[Comparison]:
    """`other_problems` have no run, and get an empty comparison."""
    problems = grouped(newest(runs), lambda run: run.problem)
    keys = sorted({*problems, *other_problems})
    comparisons, styles = [], styles_of(runs)
    for key, title in zip(keys, problem_titles(keys), strict=True):
        entries = map(Entry, grouped(problems.get(key, []), lambda run: run.setting).values())
        comparisons.append(
            Comparison(key, title, grouped(entries, lambda entry: entry.solver), styles)
        )
    return comparisons
