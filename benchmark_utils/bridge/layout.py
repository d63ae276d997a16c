"""Before `benchopt run` starts or looks up a run: its limits, its key in the cache, its labels."""

import math
from contextlib import nullcontext
from typing import Any

from benchmark_utils.bridge import fingerprint, internals, tuned
from benchmark_utils.bridge.sources import sha
from benchmark_utils.engine.budget import Budget
from benchmark_utils.parameters import convert, integer
from benchmark_utils.problems.identity import magnitudes
from benchmark_utils.problems.task import Task

RESULT_FORMAT = 2


def lay_out(run: internals.PlannedRun, parallel_config: dict[str, Any]) -> dict[str, Any]:
    """Sets the run's limits and key. Returns the columns that describe it, cached or not."""
    objective, solver, task = run.objective, run.solver, run.task
    stated = internals.stated_limits()
    # benchopt's own limits end a run only if the user set them, or if nothing else would.
    if objective.budget != Budget():
        run.set_limits(
            max_runs=convert("max-runs", run.max_runs, integer(0))
            if "max_runs" in stated
            else math.inf,
            timeout=run.timeout if "timeout" in stated else None,
        )
    is_alone = internals.is_sequential(parallel_config)
    with nullcontext() if is_alone else fingerprint.without_device():
        problem = fingerprint.of_problem(task, objective.dtype)
        code = fingerprint.of_solver(solver, task, objective.dtype)
    run.set_key(
        sha(
            *(problem, code.program, fingerprint.of_timing(parallel_config)),
            *(fingerprint.of_class(type(objective)), run.max_runs, run.timeout),
            *map(internals.parameters_of, (objective, solver)),
            run.data_has_own_seed and fingerprint.of_class(type(run.dataset)),
        )
    )
    if not is_alone:
        objective.shared = objective.shared | {
            "arrays": None if run.data_has_own_seed else magnitudes(task),
            "solver": fingerprint.of_class(type(solver)).files,
        }
    limits = [f"max_runs={run.max_runs}"] if run.max_runs < math.inf else []
    if run.timeout is not None and run.timeout < objective.budget.max_time:
        limits.append(f"timeout={run.timeout:g}")
    return labels(task, solver, code) | {
        # Where the Objective states no budget, benchopt's limits are the user's budget.
        "limits": "" if objective.shared["states_budget"] else ",".join(limits),
        "tuned": tuned.is_tuned(run, internals.config_file()),
    }


def labels(task: Task, solver: Any, code: fingerprint.SolverCode) -> dict[str, Any]:
    return {
        "format": RESULT_FORMAT,
        "ranked_by": task.ranked_by,
        "solver_digest": code.source,
        "program_digest": code.program,
        "family": getattr(solver, "family", None),
    }
