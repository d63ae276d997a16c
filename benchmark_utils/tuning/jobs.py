"""The work that a tuning sends to workers. A job's result depends on its arguments alone."""

import math
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NamedTuple

import jax
import numpy as np
import psutil
from benchopt.runner import FailedRun, run_one_to_cvg
from benchopt.utils.run_context import RunContext

from benchmark_utils.engine.program import can_batch
from benchmark_utils.engine.run import MAX_ITERATIONS, Run, inputs_for
from benchmark_utils.parameters import InputError
from benchmark_utils.precision import use_precision
from benchmark_utils.problems.evaluation import Evaluator
from benchmark_utils.problems.problem import Problem, flatten
from benchmark_utils.problems.task import Task
from benchmark_utils.tuning.search import Point

# On a CPU, a batch pays only if it is wide and stays near the caches.
CPU_WIDTHS, CPU_BATCH_BYTES, CPU_WORK_BYTES = (12, 32), 2**28, 2**22
ACCELERATOR_WIDTHS = (2, 1024)
TIMING_SECONDS = 0.6

# The task that this process last loaded, by its digest.
_loaded: dict[str, Task] = {}


@dataclass(frozen=True)
class Case:
    """A problem and a budget, as benchopt's components. The objective has seen the data."""

    dataset: Any
    objective: Any
    base_seed: int
    max_runs: int

    @classmethod
    def load(cls, dataset: Any, objective: Any, base_seed: int, max_runs: int) -> "Case":
        RunContext().set_run_context(objective, dataset, None, 0, base_seed)
        skipped, reason = objective._set_dataset(dataset)
        if skipped:
            raise InputError(reason)
        _loaded.clear()
        _loaded[objective.task.digest] = objective.task
        return cls(dataset, objective, base_seed, max_runs)

    def __repr__(self) -> str:
        """All that a job's result depends on, for the key under which it is kept."""
        files = self.dataset._file_hash, self.objective._file_hash
        return repr((*vars(self).values(), files, self.objective._planned))

    @property
    def task(self) -> Task:
        digest = self.objective._planned["data"]
        task = _loaded.get(digest) or Case.load(**vars(self)).objective.task
        if task.digest != digest:
            raise InputError(f"a worker read other data for {self.dataset} than this process.")
        return task.for_tuning

    def problem(self) -> Problem:
        use_precision(self.objective.dtype)
        return self.task.on_device(self.objective.dtype)[0]

    def create_run(self, solver: Any, repetition: int = 0, **batch: np.ndarray) -> Run:
        RunContext().set_run_context(None, None, solver, repetition, self.base_seed)
        run: Run = solver.create_run(self.problem(), solver.repetition_seed(), **batch)
        return run


class Limit(NamedTuple):
    """In the order of `Run.advance`."""

    iterations: int = MAX_ITERATIONS
    seconds: float = math.inf
    calls: float = math.inf

    def halved(self, times: int) -> "Limit":
        part = 0.5**times
        return Limit(math.ceil(self.iterations * part), self.seconds * part, self.calls * part)


class Traits(NamedTuple):
    """`batched` names the floats that may differ within a batch."""

    skip_reason: str | None = None
    batched: tuple[str, ...] = ()
    min_width: int = 1
    max_width: int = 1


def start_value(case: Case) -> float:
    problem = case.problem()
    evaluate = Evaluator(case.task, case.objective.dtype)
    return evaluate(problem.inner_var0, problem.outer_var0)["value"]


def traits(case: Case, solver: Any) -> Traits:
    problem = case.problem()
    skipped, reason = solver.skip(problem=problem)
    if skipped or not hasattr(solver, "create_run"):
        return Traits(str(reason) if skipped else None)
    program = case.create_run(solver).program
    peak_bytes = program.peak_bytes  # Compiles, so that a fault shows as itself.
    hp = solver.hyperparameters()

    def batches(names: list[str]) -> bool:
        pairs = {name: np.full(2, hp[name]) for name in names}
        return bool(names) and can_batch(solver.method(), inputs_for(problem, hp | pairs))

    names = [name for name, value in hp.items() if isinstance(value, float)]
    if not batches(names):
        names = [name for name in names if batches([name])]
    if jax.default_backend() == "cpu":
        room = min(CPU_BATCH_BYTES, psutil.virtual_memory().total // (2 * psutil.cpu_count()))
        least, most = CPU_WIDTHS if peak_bytes - program.state_bytes < CPU_WORK_BYTES else (1, 1)
    else:
        room = jax.default_device.value.memory_stats()["bytes_limit"] // 2
        least, most = ACCELERATOR_WIDTHS
    return Traits(None, tuple(names), least, max(1, min(most, room // peak_bytes)))


def iterations_in(case: Case, solver: Any, seconds: float) -> int:
    """How many iterations one setting on its own does in that time."""
    run = case.create_run(solver)
    run.warm_up()
    probe = min(seconds, max(TIMING_SECONDS, seconds / 10))
    # The pace is taken after the first iterations, which may fill a memory.
    run.advance(MAX_ITERATIONS, probe / 4)
    run.advance(1)
    iterations, time = run.iterations, run.time
    run.advance(MAX_ITERATIONS, min(seconds, time + probe * 3 / 4))
    if run.time >= seconds:
        return run.iterations
    pace = (run.iterations - iterations) / (run.time - time)
    return run.iterations + math.ceil((seconds - run.time) * pace)


def engine_points(
    case: Case,
    solver: Any,
    repetition: int,
    batch: dict[str, list[float]],
    limit: Limit,
    levels: tuple[int, ...],
) -> list[list[Point]]:
    """By level, the point of each setting in the batch, or of the solver if that is empty."""
    run = case.create_run(solver, repetition, **{name: np.array(batch[name]) for name in batch})
    run.warm_up()
    evaluate = Evaluator(case.task, case.objective.dtype)
    points = []
    for level in levels:
        _advance_while_finite(run, limit.halved(level))
        metrics = [evaluate(*iterates) for iterates in run.iterates_by_setting()]
        points.append(
            [
                Point(
                    m["value"], run.iterations, run.oracle_calls, bool(m["diverged"]), run.has_drawn
                )
                for m in metrics
            ]
        )
    return points


def _advance_while_finite(run: Run, limit: Limit) -> None:
    """Stop early once every setting has diverged."""
    for halvings in range(5, -1, -1):
        run.advance(*limit.halved(halvings))
        if not any(np.isfinite(flatten(iterates)).all() for iterates in run.iterates_by_setting()):
            return


def plain_points(
    case: Case, solver: Any, repetition: int, levels: tuple[int, ...]
) -> list[list[Point]]:
    """As `engine_points` for a solver that owns its loop, which benchopt's runner drives."""
    parameters, part = case.objective._parameters, 0.5 ** levels[-1]
    seconds, calls = parameters["max_time"], parameters["max_calls"]
    budget = {
        "max_time": seconds and seconds * part,
        "max_calls": calls and math.ceil(calls * part),
    }
    objective = type(case.objective).get_instance(**parameters | budget | {"exact": False})
    context = RunContext().set_run_context(
        objective, case.dataset, solver, repetition, case.base_seed
    )
    task = case.task
    dataset = SimpleNamespace(_get_data=lambda: {"task": task})
    uncached = SimpleNamespace(cache=lambda function, force: function)
    names = dict.fromkeys(("dataset_name", "objective_name", "solver_name"))

    def curve(max_runs: int) -> list[dict[str, Any]]:
        try:
            arguments = dataset, objective, solver, repetition, names, None, max_runs
            return list(run_one_to_cvg(uncached, *arguments, run_context=context)[0])
        except FailedRun:
            raise InputError("it raised the error printed above.") from None

    if calls and not seconds and "objective_oracle_calls" not in curve(0)[-1]:
        raise InputError("it reports no oracle_calls, so the config must state max_time.")
    rows = curve(case.max_runs)

    def point(level: int) -> Point:
        last = rows[-1]["stop_val"] * 0.5 ** (level - levels[-1])
        row = (
            rows[-1]
            if level == levels[-1]
            else min(rows, key=lambda row: abs(row["stop_val"] - last))
        )
        calls, diverged = int(row.get("objective_oracle_calls", 0)), bool(row["objective_diverged"])
        return Point(row["objective_value"], int(row["stop_val"]), calls, diverged, True)

    return [[point(level)] for level in levels]
