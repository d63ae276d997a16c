"""Turn the runs that a search asks for into jobs: group, batch and give each its budget."""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmark_utils.bridge import fingerprint
from benchmark_utils.engine.budget import MAX_ITERATIONS, Budget
from benchmark_utils.engine.scales import Scales
from benchmark_utils.engine.solving import SkipError, uses_engine
from benchmark_utils.tuning import jobs
from benchmark_utils.tuning.config import Selection, Setting, distinct, identity
from benchmark_utils.tuning.grid import Grid
from benchmark_utils.tuning.jobs import Case, Traits
from benchmark_utils.tuning.measurements import Checkpoint
from benchmark_utils.tuning.workers import Job, Workers


def grid_and_seeds(solver: Selection, n_repetitions: int) -> tuple[Grid, list[tuple[int, Setting]]]:
    """`random_state` is a seed, as the repetition is, and not something to choose."""
    states = distinct(
        [_only(setting, lambda name: name == "random_state") for setting in solver.settings]
    )
    settings = distinct(
        [_only(setting, lambda name: name != "random_state") for setting in solver.settings]
    )
    seeds = [(repetition, state) for state in states for repetition in range(n_repetitions)]
    return Grid(solver.component, settings), seeds


class Trials:
    def __init__(
        self,
        case: Case,
        solver: Selection,
        n_repetitions: int,
        workers: Workers,
        done: Callable[[float, bool], None],
    ) -> None:
        self.grid: Any
        self.grid, self.seeds = grid_and_seeds(solver, n_repetitions)
        self._case, self._solver = case, solver.component
        self._is_grid = solver.space is None
        self._run, self._is_kept = partial(workers.run, done=done), workers.keeps_results
        self._codes: dict[str, str] = {}
        self._traits: dict[str, Traits] = {}
        self._timed_iterations: dict[str, int] = {}

    def measure(
        self, runs: list[tuple[int, int]], levels: tuple[int, ...]
    ) -> dict[tuple[int, int, int], Checkpoint]:
        self._prepare([self.grid.settings[index] for index, _ in runs])
        groups: dict[tuple[str, int], list[int]] = defaultdict(list)
        checkpoints: dict[tuple[int, int, int], Checkpoint] = {}
        for index, seed in runs:
            setting = self.grid.settings[index]
            if self._traits_of(setting).skip_reason is None:
                groups[self._group(setting), seed].append(index)
            else:
                checkpoints |= {
                    (index, seed, level): Checkpoint(math.inf, 0, 0, True, False)
                    for level in levels
                }
        batches = [
            (batch, seed) for (_, seed), group in groups.items() for batch in self._split(group)
        ]
        results = self._run([self._job(batch, seed, levels) for batch, seed in batches])
        for (batch, seed), result in zip(batches, results, strict=True):
            for level, by_setting in zip(levels, result, strict=True):
                checkpoints |= {
                    (index, seed, level): self._with_share(index, level, Checkpoint(*fields))
                    for index, fields in zip(batch, by_setting, strict=True)
                }
        return checkpoints

    def scales(self, setting: Setting) -> Scales:
        size = setting.get("batch_size", "full")
        return Scales(*self._run([Job(partial(jobs.problem_scales, self._case, size))])[0])

    def iterations(self, setting: Setting) -> int:
        """Roughly, in a full run. A solver with its own loop is taken to do many."""
        self._prepare([setting])
        if not uses_engine(self._solver):
            return MAX_ITERATIONS
        limit = self._limit(setting)
        call = partial(jobs.iterations_within, self._case, self._instance(setting), limit)
        return int(self._run([Job(call, 0, limit.max_time < math.inf, self._code(setting))])[0])

    def _prepare(self, settings: list[Setting]) -> None:
        """Ask once per shape what can be batched, and once per group how fast it is."""
        shapes = {_shape(one): one for one in reversed(settings) if _shape(one) not in self._traits}
        requests = [
            Job(
                partial(jobs.traits, self._case, self._instance(one), self._is_grid),
                code=self._code(one),
            )
            for one in shapes.values()
        ]
        self._traits |= {
            shape: Traits(*row) for shape, row in zip(shapes, self._run(requests), strict=True)
        }
        if all(traits.skip_reason for traits in self._traits.values()):
            raise SkipError(self._traits_of(settings[0]).skip_reason)
        seconds = self._case.budget.max_time
        untimed = {
            self._group(one): one
            for one in reversed(settings)
            if seconds < math.inf
            and self._traits_of(one).batched
            and self._group(one) not in self._timed_iterations
        }
        requests = [
            Job(
                partial(jobs.iterations_in, self._case, self._instance(one), seconds),
                reads_clock=True,
                code=self._code(one),
            )
            for one in untimed.values()
        ]
        self._timed_iterations |= zip(untimed, self._run(requests), strict=True)

    def _split(self, group: list[int]) -> list[list[int]]:
        traits = self._traits_of(self.grid.settings[group[0]])
        n_batches = math.ceil(len(group) / traits.max_width)
        if len(group) // n_batches < traits.min_width:
            n_batches = len(group)
        return [part.tolist() for part in np.array_split(group, n_batches)]

    def _job(self, batch: list[int], seed: int, levels: tuple[int, ...]) -> Job:
        settings = [self.grid.settings[index] for index in batch]
        repetition, state = self.seeds[seed]
        common = self._case, self._instance(settings[0] | state), repetition
        limit = self._limit(settings[0])
        if uses_engine(self._solver):
            names = self._traits_of(settings[0]).batched if len(batch) > 1 else ()
            columns = {name: [setting[name] for setting in settings] for name in names}
            call = partial(jobs.engine_checkpoints, *common, columns, limit, levels)
        else:
            call = partial(jobs.own_loop_checkpoints, *common, levels)
        cost = len(batch) * 0.5 ** levels[-1]
        return Job(call, cost, limit.max_time < math.inf, self._code(settings[0]))

    def _limit(self, setting: Setting) -> Budget:
        """What `benchopt run` allows, with seconds as iterations where their cost is steady."""
        budget, iterations, n_evaluations = self._case.budget, 0, 0
        if budget.max_evaluations < math.inf:
            while n_evaluations < budget.max_evaluations and iterations < budget.max_iterations:
                iterations = budget.next_evaluation(iterations, setting.get("eval_freq"))
                n_evaluations += 1
            budget = budget._replace(max_iterations=min(iterations, budget.max_iterations))
        if (timed := self._timed_iterations.get(self._group(setting))) is not None:
            return budget._replace(
                max_iterations=min(budget.max_iterations, timed), max_time=math.inf
            )
        return budget

    def _with_share(self, index: int, level: int, checkpoint: Checkpoint) -> Checkpoint:
        """Where max-runs ended the run before the calls or the seconds that it was to get."""
        setting, budget = self.grid.settings[index], self._case.budget
        last = self._limit(setting).halved(level).max_iterations
        is_cut = budget.max_evaluations < math.inf and checkpoint.iterations >= last
        if not (is_cut and self._case.states_budget and uses_engine(self._solver)):
            return checkpoint
        timed = self._timed_iterations.get(self._group(setting), math.inf)
        share = max(checkpoint.oracle_calls / budget.max_calls, last / max(timed, 1))
        return checkpoint._replace(share=min(1.0, share * 2**level))

    def _code(self, setting: Setting) -> str:
        """What the solver computes, for the key of a result that is kept."""
        if self._is_kept and _shape(setting) not in self._codes:
            case = self._case
            assert case.task is not None
            with fingerprint.without_device():
                code = fingerprint.of_solver(self._instance(setting), case.task, case.dtype)
            self._codes[_shape(setting)] = code.program
        return self._codes.get(_shape(setting), "")

    def _traits_of(self, setting: Setting) -> Traits:
        return self._traits[_shape(setting)]

    def _group(self, setting: Setting) -> str:
        batched = self._traits_of(setting).batched
        return identity(_only(setting, lambda name: name not in batched))

    def _instance(self, setting: Setting) -> Any:
        return self._solver.get_instance(**setting)


def _shape(setting: Setting) -> str:
    return identity(_only(setting, lambda name: not isinstance(setting[name], float)))


def _only(setting: Setting, keeps: Callable[[str], bool]) -> Setting:
    return {name: value for name, value in setting.items() if keeps(name)}
