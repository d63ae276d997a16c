"""What it costs to evaluate a run."""

import time
from typing import Any

import jax
import pandas as pd

import bilevel_bench as bb
from benchmark_utils.bridge import fingerprint
from benchmark_utils.engine.budget import Budget
from benchmark_utils.problems.exact import ValueFunction
from benchmark_utils.problems.flat import Flat
from benchmark_utils.problems.precision import precision
from benchmark_utils.problems.problem import flatten
from benchmark_utils.problems.task import Task
from benchmarks.in_process import REAL, VARIANTS, load_task

# Tuned settings, which take x to where h is the hardest to compute. F2SA goes there in one step.
TUNED = [
    ("covtype", "SABA[step_size=0.1,outer_ratio=0.01,sampling=reshuffle]"),
    ("covtype", "F2SA[step_size=9,outer_ratio=0.001,lmbda0=10]"),
    ("mnist[ratio=0.5]", "SABA[step_size=0.001,outer_ratio=1e-6,sampling=reshuffle]"),
]


def off_the_clock() -> pd.DataFrame:
    """Seconds of evaluation in a default run of 10 s, and the time of one h in passes over g."""
    rows = {}
    for dataset, solver in [*((name, "SOBA") for name in ["simulated", *REAL, *VARIANTS]), *TUNED]:
        jax.clear_caches()  # So that compiling the metrics counts in every row.
        task = load_task(dataset)
        run, began = bb.start(task, solver, max_time=10, progress=False), time.perf_counter()
        curve = run.finish().curve
        fingerprint.of_data(task)  # As for a result file.
        rows[f"{dataset}, {solver.partition('[')[0]}"] = {
            "seconds": time.perf_counter() - began - run.time,
            "points": len(curve),
            "with a value": curve["value"].count(),
        } | (_passes(task, solver, run.oracle_calls) if task.ranked_by == "value_func" else {})
    return pd.DataFrame(rows).T


def _passes(task: Task, solver: str, calls: int) -> dict[str, Any]:
    """The median over points a factor of 2 apart, in the first tenth of the run."""
    problem, run = task.on_device("float64")[0], bb.start(task, solver, progress=False)
    value_function, seconds = ValueFunction(problem), []
    for halvings in range(9, 2, -1):
        run.advance(Budget(max_calls=calls / 2**halvings))
        x, began = jax.tree.map(lambda leaf: leaf.astype(float), run.x), time.perf_counter()
        z = value_function.minimum(x).z
        seconds.append(time.perf_counter() - began)
    with precision("float64"):
        g, passes = Flat(problem.inner.with_smaller_blocks(), problem.inner_var0, x), []
        for _ in range(9):
            began = time.perf_counter()
            g.slope(flatten(z))
            passes.append(time.perf_counter() - began)
    one_h = pd.Series(seconds[1:]).median()
    return {"ms per h": 1e3 * one_h, "passes per h": one_h / pd.Series(passes).median()}
