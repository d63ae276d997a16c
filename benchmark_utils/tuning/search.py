"""Find the best setting of a grid without running all of it.

Short runs on one seed pick where to start. From there, full runs move to better neighbours
until there is none. A stopped setting goes on if its trend would beat the leader's final value,
or if it was not clearly behind the leader where it stopped.
"""

import math
from collections import Counter
from itertools import chain

from benchmark_utils.ranking import resolution, steadiest
from benchmark_utils.tuning.grid import Grid
from benchmark_utils.tuning.measurements import FULL, SCREEN, SEMI_FINAL, Measurements

N_STARTS, N_RIVALS, SMALL_GRID = 2, 4, 4
# Clearly behind: by this share of the leader's value, or of its progress if that is less.
MARGIN = 0.05


def expected_cost(n_settings: int, n_seeds: int, exhaustive: bool, max_extensions: int) -> float:
    """In full runs, roughly."""
    if exhaustive or n_settings <= SMALL_GRID:
        # Halfway between no extension and all of them on two axes.
        return n_seeds * (n_settings + (math.sqrt(n_settings) + max_extensions) ** 2) / 2
    # An extension climbs again: the neighbours, then the seeds of a leader and of its rival.
    climb = min(n_settings, 6) + 2 * (n_seeds - 1)
    return n_settings / 8 + climb * (1 + max_extensions)


class Search(Measurements):
    grid: Grid
    needs_trends = True

    def find(self, exhaustive: bool = False, max_extensions: int = 0) -> int | None:
        """The best setting, or None if every median is infinite."""
        everything = exhaustive or len(self.grid) <= SMALL_GRID
        if not everything:
            self._run(self._starts(), [0], FULL)
        extensions: Counter[str] = Counter()
        while True:
            winner = None if everything else self._climb()
            if winner is None:
                settings = range(len(self.grid))
                self._run(settings, self.seeds, FULL)
                winner = self._best(steadiest(settings, self._is_stable), self.seeds)
            if self.score(winner) == math.inf:
                return None
            edges = [e for e in self.grid.edges(winner) if extensions[e.name] < max_extensions]
            if not edges:
                return winner
            for edge in edges:
                self.grid.extend(edge)
                extensions[edge.name] += 1

    def _starts(self) -> list[int]:
        settings = list(range(len(self.grid)))
        for level, keep in ((SCREEN, max(SMALL_GRID, len(settings) // 4)), (SEMI_FINAL, N_STARTS)):
            self._run(settings, [0], level)
            settings = [one for one in settings if self._value(one, 0, level) < math.inf]
            lowest = sorted(settings, key=lambda one: self._value(one, 0, level))
            # Small steps are behind, but have more to gain.
            steepest = sorted(settings, key=lambda one: self._forecast(one, level))
            settings = list(dict.fromkeys(chain(*zip(lowest, steepest, strict=True))))[:keep]
        return settings

    def _is_stable(self, setting: int) -> bool:
        checkpoints = (self.checkpoints.get((setting, seed, FULL)) for seed in self.seeds)
        return all(one.value < math.inf for one in checkpoints if one is not None)

    def _climb(self) -> int | None:
        """None if no setting is stable."""
        while True:
            stable = list(filter(self._is_stable, range(len(self.grid))))
            finished = [one for one in stable if self.furthest_level(one) == FULL]
            if not finished:
                if not self._run_challengers(None):
                    return None
                continue
            leader = self._best(finished, [0])
            if self._run_challengers(leader):
                continue
            self._run([leader], self.seeds, FULL)
            if self._is_stable(leader):
                winner = self._confirm(leader, finished)
                if not self._run_challengers(winner):
                    return winner

    def _run_challengers(self, leader: int | None) -> bool:
        """Go on with what might still beat the leader. False if nothing might."""
        neighbours, target = [], math.inf
        if leader is not None:
            neighbours = self.grid.neighbours(leader)
            target = self.score(leader) if self.is_scored(leader) else self._value(leader)
        target += resolution(target, self._start, self._dtype)
        levels = {one: self.furthest_level(one) for one in range(len(self.grid))}
        stopped = {
            one: level
            for one, level in levels.items()
            if level and self._value(one, 0, level) < math.inf
        }
        near = [one for one in neighbours if one in stopped or levels[one] is None]
        # Further off are small steps on their way to win, and all if the leader failed late.
        forecasts = {one: self._forecast(one, level) for one, level in stopped.items()}
        far = sorted((one for one in stopped if forecasts[one] < target), key=forecasts.__getitem__)
        if near:
            self._run(near, [0], FULL)
        elif screened := [one for one in far if stopped[one] > SEMI_FINAL]:
            self._run(screened, [0], SEMI_FINAL)
        elif far:
            self._run(far[:N_STARTS], [0], FULL)
        else:
            return leader is not None and self._run_undecided(leader, stopped)
        return True

    def _run_undecided(self, leader: int, stopped: dict[int, int]) -> bool:
        """Go on with what kept up with the leader. False if nothing did.

        Curves often share a plateau, from when z has settled until x has moved far enough. No
        trend tells which will leave it first.
        """
        for level, further in ((SCREEN, SEMI_FINAL), (SEMI_FINAL, FULL)):
            if settings := [one for one in stopped if stopped[one] == level]:
                self._run([leader], [0], level)
                value = self._value(leader, 0, level)
                limit = value + MARGIN * max(0, min(abs(value), self._start - value))
                if undecided := [one for one in settings if self._value(one, 0, level) <= limit]:
                    self._run(undecided, [0], further)
                    return True
        return False

    def _confirm(self, leader: int, finished: list[int]) -> int:
        """Give all seeds to the rivals within the leader's seed noise."""
        values = [self._value(leader, seed) for seed in self.seeds]
        reach = 2 * max(values) - min(values)
        others = sorted((one for one in finished if one != leader), key=self._value)
        rivals = [one for one in others[:N_RIVALS] if self._value(one) <= reach]
        self._run(rivals, self.seeds, FULL)
        scored = [one for one in finished if self.is_scored(one) and self._is_stable(one)]
        return self._best(scored, self.seeds)

    def _forecast(self, setting: int, level: int) -> float:
        """Its final value if its trend holds."""
        value = self._value(setting, 0, level)
        # To recover from a blow-up is no progress.
        earlier = min(self._value(setting, 0, level + 1), self._start)
        if not value < earlier:
            return value
        gain, n_more = earlier - value, 2 * (2**level - 1)
        # Either the gains shrink as they did so far, or each doubling of the budget gains as much.
        shrink = gain / max(gain, self._start - earlier)
        forecast = value - gain * max(level, sum(shrink**k for k in range(1, n_more + 1)))
        # A gap that closes cannot do better than converge linearly.
        return max(forecast, value * (value / earlier) ** n_more) if value > 0 else forecast
