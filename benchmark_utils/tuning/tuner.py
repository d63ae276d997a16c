"""Tune the solvers of a config on one problem, side by side."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmark_utils.bridge import internals
from benchmark_utils.bridge.objective import require_methods
from benchmark_utils.checks.verdicts import describe
from benchmark_utils.engine.progress import new_bar
from benchmark_utils.engine.solving import SkipError
from benchmark_utils.tuning import jobs
from benchmark_utils.tuning.config import Selection
from benchmark_utils.tuning.jobs import Case
from benchmark_utils.tuning.search import FULL, Search, expected_cost
from benchmark_utils.tuning.trials import Trials, grid_and_seeds
from benchmark_utils.tuning.workers import Job, Workers

# A search that has outrun its estimate is expected to need this share of its work again.
RESERVE = 0.25


class Effort(NamedTuple):
    n_repetitions: int
    exhaustive: bool = False
    max_extensions: int = 0


class Outcome(NamedTuple):
    """Without a winner, `remark` says why; that is a failure unless the solver skipped."""

    solver: Selection
    search: Search | None = None
    winner: int | None = None
    remark: str = ""
    failed: bool = False

    def __str__(self) -> str:
        name = self.solver.method
        if self.search is None or self.winner is None:
            return f"{name} {'failed' if self.failed else 'skipped'}: {self.remark}"
        grid = self.search.grid
        choice = ", ".join(f"{key}={grid.settings[self.winner][key]}" for key in grid.varying)
        score = self.search.score(self.winner)
        return f"{name}: value {score:.6g} at {choice or 'its only setting'}. {self.remark}".strip()


class Progress:
    """In full runs. A search adapts as it goes, so each solver's total is an estimate."""

    def __init__(self, expected: dict[str, float], is_shown: bool) -> None:
        self._left, self._lock = dict(expected), threading.Lock()
        self._done = dict.fromkeys(expected, 0.0)
        self.bar = new_bar("Tuning", sum(expected.values()), is_shown)

    def advance(self, name: str, cost: float, is_free: bool) -> None:
        """Work that took no time must not make the rest look quick."""
        with self._lock:
            self._done[name] += cost
            self._left[name] = max(self._left[name] - cost, RESERVE * self._done[name])
            self._show(0 if is_free else cost)

    def finish(self, name: str) -> None:
        with self._lock:
            self._left[name] = 0
            self._show(0)

    def _show(self, spent: float) -> None:
        self.bar.total = self.bar.n + spent + sum(self._left.values())
        self.bar.update(spent)


def tune(
    case: Case,
    solvers: list[Selection],
    effort: Effort,
    workers: Workers,
    announce: Callable[[Outcome], None] = lambda _: None,
    shows_progress: bool = True,
) -> list[Outcome]:
    """`announce` gets each solver's outcome as soon as it is known."""
    [start] = workers.run([Job(partial(jobs.start_value, case))], lambda *_: None)
    expected = {}
    for solver in solvers:
        grid, seeds = grid_and_seeds(solver, effort.n_repetitions)
        expected[solver.method] = expected_cost(len(grid), len(seeds), *effort[1:])
    progress = Progress(expected, shows_progress)

    def tune_one(solver: Selection) -> Outcome:
        name = solver.method
        trials = Trials(
            case, solver, effort.n_repetitions, workers, partial(progress.advance, name)
        )
        search = Search(trials.grid, len(trials.seeds), trials.measure, start, case.dtype)
        outcome = _outcome(solver, search, effort)
        progress.finish(name)
        announce(outcome)
        return outcome

    # More searches than workers, so that none idles while a search waits for its last job.
    searches = ThreadPoolExecutor(workers.count + 1)
    try:
        return list(searches.map(tune_one, solvers))
    finally:
        searches.shutdown(wait=False)
        progress.bar.close()


def _outcome(solver: Selection, search: Search, effort: Effort) -> Outcome:
    if (import_error := internals.import_error(solver.component)) is not None:
        cause = describe(import_error, Path(solver.file or ""))
        return Outcome(solver, remark=f"it cannot be imported. {cause}", failed=True)
    try:
        require_methods(solver.component)
        winner = search.find(effort.exhaustive, effort.max_extensions)
    except SkipError as reason:
        return Outcome(solver, remark=str(reason))
    except Exception as error:  # A lost worker too: the other solvers keep their results.
        return Outcome(
            solver, search, remark=describe(error, internals.file_of(solver.component)), failed=True
        )
    if winner is None:
        remark = "every setting of its grid diverged; add smaller steps."
        if failures := [one.failure for one in search.checkpoints.values() if one.failure]:
            remark = f"no setting has a value on most of its seeds, because {failures[0]}."
        return Outcome(solver, search, remark=remark, failed=True)
    edges = ", ".join(f"{edge.name}={edge.value}" for edge in search.grid.edges(winner))
    remarks = [f"On the edge of the grid: {edges}."] if edges else []
    if (share := search.checkpoints[winner, 0, FULL].share) < 1:
        remarks.append(f"max-runs cut it at {share:.1%} of the budget, so it will not be ranked.")
    return Outcome(solver, search, winner, " ".join(remarks))
