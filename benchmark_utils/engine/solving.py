"""The one way to run a solver on a task under a budget.

`solver` is an instance that has its parameters and its seed. One that is written for the engine
has an `engine_plan`; any other owns its loop.
"""

from typing import Any

import numpy as np

from benchmark_utils.engine.own_loop import OwnLoop
from benchmark_utils.engine.progress import Progress, progress_bar
from benchmark_utils.engine.recording import Result
from benchmark_utils.engine.run import Conditions, Run
from benchmark_utils.parameters import InputError
from benchmark_utils.problems.precision import precision


class SkipError(InputError):
    """The solver does not apply to the problem."""


def uses_engine(solver: Any) -> bool:
    """For a solver or its class."""
    return hasattr(solver, "engine_plan")


def skip_reason(solver: Any, conditions: Conditions) -> str | None:
    with precision(conditions.dtype):
        skipped, reason = solver.skip(problem=conditions.task.on_device(conditions.dtype)[0])
    return str(reason) if skipped else None


def start(
    solver: Any, conditions: Conditions, batch: dict[str, np.ndarray] | None = None, **options: Any
) -> Run:
    """A compiled run before its first iteration. `options` are those of `Run`.

    `batch` replaces floats by vectors, to run one setting per entry.
    """
    if not uses_engine(solver):
        raise InputError(f"{solver.name} owns its loop, so it cannot be stepped; use solve.")
    _require_applies(solver, conditions)
    plan = solver.engine_plan()
    return Run(plan._replace(parameters=plan.parameters | (batch or {})), conditions, **options)


def solve(
    solver: Any, conditions: Conditions, *, retrace: bool = False, progress: Progress = False
) -> Result:
    if not uses_engine(solver):
        _require_applies(solver, conditions)
        with precision(conditions.dtype):
            solver.set_objective(problem=conditions.task.on_device(conditions.dtype)[0])
            solver.warm_up()
    return solve_prepared(solver, conditions, retrace, progress)


def solve_prepared(
    solver: Any, conditions: Conditions, retrace: bool = False, progress: Progress = False
) -> Result:
    """For a solver whose `set_objective` and `warm_up` were called, as benchopt does."""
    if uses_engine(solver):
        return start(solver, conditions, retrace=retrace, progress=progress).finish()
    with precision(conditions.dtype), progress_bar(solver.name, progress) as show:
        return OwnLoop(solver, conditions, show).finish()


def _require_applies(solver: Any, conditions: Conditions) -> None:
    if (reason := skip_reason(solver, conditions)) is not None:
        raise SkipError(f"{solver.name} skips this problem: {reason}")
