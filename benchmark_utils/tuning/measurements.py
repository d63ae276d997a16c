"""What a search knows of its settings: their values by seed and by level of the budget."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from benchmark_utils.ranking import best_of

# A level counts how many times the budget is halved.
FULL, SEMI_FINAL, SCREEN = 0, 2, 4


class Checkpoint(NamedTuple):
    """A run of one setting on one seed, at one level of the budget.

    `value` is infinite if the run diverged, or if it has none, for the reason in `failure`.
    `share` is the part of this level that it got before max-runs ended it.
    """

    value: float
    iterations: int
    oracle_calls: int
    diverged: bool
    is_random: bool
    failure: str | None = None
    share: float = 1.0


# (settings, seeds, levels) -> the checkpoint of each (setting, seed, level).
Measure = Callable[[list[tuple[int, int]], tuple[int, ...]], dict[tuple[int, int, int], Checkpoint]]


class Measurements:
    """Settings are known by their index in `grid.settings`.

    `costs` has the full runs spent on each. `rejected` has those that failed their confirmation.
    """

    # Whether a short run is also scored halfway, for its trend.
    needs_trends = False

    def __init__(self, grid: Any, n_seeds: int, measure: Measure, start: float, dtype: str) -> None:
        self.grid, self.seeds = grid, range(n_seeds)
        self.checkpoints: dict[tuple[int, int, int], Checkpoint] = {}
        self.costs: dict[int, float] = defaultdict(float)
        self.rejected: set[int] = set()
        self._measure, self._start, self._dtype = measure, start, dtype

    def score(self, setting: int) -> float:
        return float(np.median([self._measured(setting, seed) for seed in self.seeds]))

    def is_scored(self, setting: int) -> bool:
        return all((setting, seed, FULL) in self.checkpoints for seed in self.seeds)

    def furthest_level(self, setting: int) -> int | None:
        levels = range(SCREEN + 1)
        return next((level for level in levels if (setting, 0, level) in self.checkpoints), None)

    def _measured(self, setting: int, seed: int = 0, level: int = FULL) -> float:
        return self.checkpoints[setting, seed, level].value

    def _value(self, setting: int, seed: int = 0, level: int = FULL) -> float:
        """What a search goes by."""
        return self._measured(setting, seed, level)

    def _best(self, settings: Sequence[int], seeds: Sequence[int]) -> int:
        def scores(settings: Sequence[int], level: int) -> list[float]:
            self._run(settings, seeds, level)
            values = [[self._value(one, seed, level) for seed in seeds] for one in settings]
            return list(np.median(values, axis=1))

        return best_of(settings, scores, self._start, self._dtype)

    def _run(self, settings: Sequence[int], seeds: Sequence[int], level: int) -> None:
        # The first seed goes first, as it tells which settings need no other.
        for some in (seeds[:1], seeds[1:]):
            self._run_all([(one, seed) for seed in some for one in settings], level)

    def _run_all(self, runs: list[tuple[int, int]], level: int) -> None:
        if runs := [run for run in runs if not self._known(*run, level)]:
            levels = (level + 1, level) if level and self.needs_trends else (level,)
            for key, checkpoint in self._measure(runs, levels).items():
                self.checkpoints.setdefault(key, checkpoint)
            for one, _ in runs:
                self.costs[one] += 0.5**level

    def _known(self, setting: int, seed: int, level: int) -> bool:
        """Whether the checkpoint is there, after deducing it from the others if possible."""
        key = setting, seed, level
        first = self.checkpoints.get((setting, 0, level))
        if first is not None and not first.is_random:
            self.checkpoints.setdefault(key, first)
        for earlier in range(level + 1, SCREEN + 2):
            checkpoint = self.checkpoints.get((setting, seed, earlier))
            if checkpoint is not None and checkpoint.diverged:
                self.checkpoints.setdefault(key, checkpoint)
        return key in self.checkpoints
