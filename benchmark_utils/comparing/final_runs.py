"""The timed runs of the winners, as the rows of a result file of `benchopt run`."""

import base64
import inspect
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from benchmark_utils.bridge import components, fingerprint, internals, layout, stopping
from benchmark_utils.bridge.objective import final_results
from benchmark_utils.bridge.sources import files_digest, sha
from benchmark_utils.engine import solving
from benchmark_utils.engine.run import Conditions
from benchmark_utils.tuning.jobs import Case
from benchmark_utils.tuning.workers import Job, Workers

DIGEST = files_digest([Path(__file__)])
# A timed run has the machine to itself, and is evaluated all along. In the tuner's full runs:
COST_PER_WORKER = 1.5


def final_run(case: Case, solver: Any, repetition: int) -> dict[str, Any]:
    """Its seed is not the tuning's, whose luck the winner has had."""
    task = case.task or case.loaded()
    components.seeded(solver, task, case.seed + 1, repetition)
    result = solving.solve(solver, Conditions(task, case.budget, case.dtype))
    shared = internals.system_info() | stopping.run_columns(task)
    rows = [
        {f"objective_{name}": cell for name, cell in row.items()}
        for row in stopping.reported(result)["curve"]
    ]
    stopping.label(rows, shared)
    packed = internals.pack(final_results(task, result.z, result.x))
    return {"rows": rows, "final_results": base64.b64encode(packed).decode()}


def cost(workers: Workers) -> float:
    """Of one run."""
    return COST_PER_WORKER * (workers.count if workers.shares_cores else 1)


def rows_of(
    case: Case,
    objective: Any,
    solver: Any,
    n_seeds: int,
    workers: Workers,
    done: Callable[[float, bool], None],
) -> pd.DataFrame:
    assert case.task is not None
    with fingerprint.without_device():
        code = fingerprint.of_solver(solver, case.task, case.dtype)
    jobs = [
        Job(partial(final_run, case, solver, seed), cost(workers), True, sha(DIGEST, code.program))
        for seed in range(n_seeds)
    ]
    labels = _names(case, objective, solver) | layout.labels(case.task, solver, code)
    # Here, the other workers waited.
    labels |= {"tuned": True} | ({"parallel": False} if workers.shares_cores else {})
    rows = []
    for repetition, run in enumerate(workers.run(jobs, done)):
        run["rows"][-1]["final_results"] = base64.b64decode(run["final_results"])
        rows += [row | labels | {"idx_rep": repetition} for row in run["rows"]]
    return pd.DataFrame(rows)


def _names(case: Case, objective: Any, solver: Any) -> dict[str, Any]:
    """The columns that benchopt itself adds."""
    assert case.task is not None
    components.seeded(solver, case.task)  # It then has its strategy.
    strategy = solver.sampling_strategy or "callback"
    parts = {"obj": objective, "solver": solver, "dataset": case.dataset}
    return {
        "base_seed": case.seed + 1,
        "objective_name": str(objective),
        "obj_description": objective.__doc__,
        "solver_name": str(solver),
        "solver_description": inspect.cleandoc(solver.__doc__ or ""),
        "dataset_name": case.name,
        "sampling_strategy": ("iteration" if strategy == "callback" else strategy).capitalize(),
        "file_objective": "objective.py",
        "file_solver": f"solvers/{internals.file_of(solver).name}",
        "file_dataset": f"datasets/{internals.file_of(case.dataset).name}",
        "limits": "",
        **{
            f"p_{kind}_{name}": value
            for kind, part in parts.items()
            if part is not None
            for name, value in internals.parameters_of(part).items()
        },
    }
