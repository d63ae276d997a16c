"""The work that a tuning sends to workers. A job's result depends on its arguments alone."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import psutil

from benchmark_utils import devices
from benchmark_utils.bridge import components, fingerprint, internals
from benchmark_utils.engine import solving
from benchmark_utils.engine.budget import Budget
from benchmark_utils.engine.program import CompiledProgram, can_batch
from benchmark_utils.engine.run import Conditions, Run
from benchmark_utils.engine.stepper import inputs_for
from benchmark_utils.parameters import InputError
from benchmark_utils.problems.evaluation import Evaluator
from benchmark_utils.problems.precision import precision
from benchmark_utils.problems.problem import flatten
from benchmark_utils.problems.task import Task
from benchmark_utils.tuning.search import Checkpoint

# On a CPU, a batch pays only if it is wide and stays near the caches.
CPU_WIDTHS, CPU_BATCH_BYTES, CPU_WORK_BYTES = (12, 32), 2**28, 2**22
ACCELERATOR_WIDTHS = (2, 1024)
# For a device that does not tell its memory.
ACCELERATOR_BATCH_BYTES = 2**31
TIMING_SECONDS = 0.6

# The task that this worker last loaded, by its digest.
_loaded: dict[str, Task] = {}


@dataclass(frozen=True)
class Case:
    """What the jobs of a tuning share. A worker in another process loads the `dataset` itself."""

    dtype: str
    budget: Budget
    seed: int
    digests: dict[str, Any]
    dataset: Any = None
    task: Task | None = field(default=None, repr=False)

    @classmethod
    def of(cls, task: Task, dtype: str, budget: Budget, seed: int, dataset: Any = None) -> "Case":
        digests = fingerprint.of(task) | {
            "dataset": internals.code_hashes(type(dataset)),
            "objective": (internals.ROOT / "objective.py").read_bytes(),
        }
        return cls(dtype, budget, seed, digests, dataset, task)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"task": None}

    @property
    def conditions(self) -> Conditions:
        return Conditions((self.task or self._load()).for_tuning, self.budget, self.dtype)

    def _load(self) -> Task:
        digest = self.digests["data"]
        if (task := _loaded.get(digest)) is None:
            task = components.task_of(self.dataset, self.seed)
            if task.digest != digest:
                raise InputError(f"a worker read other data for {self.dataset} than this process.")
            _loaded.clear()
            _loaded[digest] = task
        return task

    def seeded(self, solver: Any, repetition: int = 0) -> Any:
        return components.seeded(solver, self.conditions.task, self.seed, repetition)

    def start(self, solver: Any, repetition: int = 0, **batch: np.ndarray) -> Run:
        return solving.start(self.seeded(solver, repetition), self.conditions, batch)


class Traits(NamedTuple):
    """`batched` names the floats that may differ within a batch."""

    skip_reason: str | None = None
    batched: tuple[str, ...] = ()
    min_width: int = 1
    max_width: int = 1


def start_value(case: Case) -> float:
    task = case.conditions.task
    problem = task.on_device(case.dtype)[0]
    return Evaluator(task, case.dtype)(problem.inner_var0, problem.outer_var0)["value"]


def traits(case: Case, solver: Any) -> Traits:
    reason = solving.skip_reason(solver, case.conditions)
    if reason is not None or not solving.uses_engine(solver):
        return Traits(reason)
    program = case.start(solver).program  # Compiles, so that a fault shows as itself.
    assert isinstance(program, CompiledProgram)
    problem, hp = case.conditions.task.on_device(case.dtype)[0], solver.engine_plan().parameters

    def batches(names: list[str]) -> bool:
        pairs = {name: np.full(2, hp[name]) for name in names}
        with precision(case.dtype):
            return bool(names) and can_batch(solver.method(), inputs_for(problem, hp | pairs))

    names = [name for name, value in hp.items() if isinstance(value, float)]
    if not batches(names):
        names = [name for name in names if batches([name])]
    if devices.on_accelerator():
        room = (devices.accelerator_memory() or 2 * ACCELERATOR_BATCH_BYTES) // 2
        least, most = ACCELERATOR_WIDTHS
    else:
        room = min(CPU_BATCH_BYTES, devices.host_memory() // (2 * psutil.cpu_count()))
        is_light = program.peak_bytes - program.state_bytes < CPU_WORK_BYTES
        least, most = CPU_WIDTHS if is_light else (1, 1)
    return Traits(None, tuple(names), least, max(1, min(most, room // program.peak_bytes)))


def iterations_in(case: Case, solver: Any, seconds: float) -> int:
    """How many iterations one setting on its own does in that time."""
    run = case.start(solver)
    probe = min(seconds, max(TIMING_SECONDS, seconds / 10))
    # The pace is taken after the first iterations, which may fill a memory.
    run.advance(Budget(max_time=probe / 4))
    run.advance(Budget(max_iterations=1))
    iterations, time = run.iterations, run.time
    run.advance(Budget(max_time=min(seconds, time + probe * 3 / 4)))
    if run.time >= seconds:
        return run.iterations
    pace = (run.iterations - iterations) / (run.time - time)
    return run.iterations + math.ceil((seconds - run.time) * pace)


def engine_checkpoints(
    case: Case,
    solver: Any,
    repetition: int,
    batch: dict[str, list[float]],
    limit: Budget,
    levels: tuple[int, ...],
) -> list[list[Checkpoint]]:
    """By level, that of each setting in the batch, or of the solver if the batch is empty.

    The run keeps the case's budget, so a schedule on `control.progress` is cut, not squeezed.
    """
    run = case.start(solver, repetition, **{name: np.array(batch[name]) for name in batch})
    evaluate = Evaluator(case.conditions.task, case.dtype)
    checkpoints = []
    for level in levels:
        _advance_while_finite(run, limit.halved(level))
        metrics = [evaluate(*iterates) for iterates in run.iterates_by_setting()]
        cost = run.iterations, run.oracle_calls
        checkpoints.append(
            [Checkpoint(m["value"], *cost, bool(m["diverged"]), run.has_drawn) for m in metrics]
        )
    return checkpoints


def _advance_while_finite(run: Run, limit: Budget) -> None:
    """Stop early once every setting has diverged."""
    for halvings in range(5, -1, -1):
        run.advance(limit.halved(halvings))
        if not any(np.isfinite(flatten(iterates)).all() for iterates in run.iterates_by_setting()):
            return


def own_loop_checkpoints(
    case: Case, solver: Any, repetition: int, levels: tuple[int, ...]
) -> list[list[Checkpoint]]:
    """As `engine_checkpoints`. The earlier levels are read off the curve of the last."""
    conditions = case.conditions._replace(budget=case.budget.halved(levels[-1]))
    curve = solving.solve(case.seeded(solver, repetition), conditions).curve

    def checkpoint(level: int) -> Checkpoint:
        target = curve["iterations"].iloc[-1] * 0.5 ** (level - levels[-1])
        row = curve.iloc[
            -1 if level == levels[-1] else np.argmin(abs(curve["iterations"] - target))
        ]
        cost = int(row["iterations"]), int(row.get("oracle_calls", 0))
        return Checkpoint(float(row["value"]), *cost, bool(row["diverged"]), True)

    return [[checkpoint(level)] for level in levels]
