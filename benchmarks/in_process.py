"""Measurements of the engine and the metrics, made in this process."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
from benchmark_utils.checks.running import run_solver
from benchopt.benchmark import Benchmark, _list_parametrized_classes
from threadpoolctl import threadpool_limits

from benchmark_utils.engine.run import MAX_ITERATIONS, Run
from benchmark_utils.problems.evaluation import Evaluator
from benchmark_utils.problems.task import Task

ROOT = Path(__file__).parents[1]
BENCHMARK = Benchmark(ROOT, seed=0)
REAL = ["ijcnn1", "covtype", "mnist[ratio=0.5]"]
VARIANTS = [
    "ijcnn1[model=multiclass]",
    "covtype[model=binary]",
    "mnist[ratio=0.5,model=cnn]",
    "mnist[ratio=0.5,task=representation]",
    "breast_cancer",
    "digits",
    "digits[model=cnn]",
    "digits[task=representation]",
]
TIMED_SECONDS = 0.25


def _instance(classes: Any) -> Any:
    return next(_list_parametrized_classes(*classes))[0]


def load_solver(pattern: str) -> Any:
    return _instance(BENCHMARK.check_solver_patterns([pattern]))


@cache
def load_task(pattern: str) -> Task:
    data = _instance(BENCHMARK.check_dataset_patterns([pattern])).get_data()
    if data["task"] is None:
        raise RuntimeError(data["failure"])
    return data["task"]


def timed_run(task: Task, solver: str, dtype: str = "float32") -> tuple[float, Run]:
    """Microseconds per iteration, after the first ones."""
    jax.config.update("jax_enable_x64", dtype == "float64")
    run: Run = load_solver(solver).create_run(task.on_device(dtype)[0], 0)
    run.warm_up()
    run.advance(1)
    run.advance(MAX_ITERATIONS, run.time + TIMED_SECONDS / 5)
    first, began = run.iterations, run.time
    # Slow iterations get longer, so that several are timed.
    run.advance(MAX_ITERATIONS, began + np.clip(20 * began / first, TIMED_SECONDS, 1))
    return 1e6 * (run.time - began) / (run.iterations - first), run


def all_solvers() -> pd.DataFrame:
    """At the defaults: microseconds per iteration, compile seconds, MB of state and work space."""
    rows: dict[str, dict[str, float]] = {}
    for solver in BENCHMARK.get_solvers():
        if not hasattr(solver, "create_run"):
            continue
        timed = {name: timed_run(load_task(name), solver.name) for name in ["simulated", *REAL]}
        programs = [run.program for _, run in timed.values()]
        rows[solver.name] = {name: microseconds for name, (microseconds, _) in timed.items()} | {
            "longest compilation": max(program.compile_time for program in programs),
            "most memory": max(program.peak_bytes for program in programs) / 1e6,
        }
    return pd.DataFrame(rows).T


def other_settings() -> pd.DataFrame:
    """Microseconds per iteration of SOBA at each batch size, then at 64 in other cases."""
    rows = {}
    for name in ["simulated", *REAL, *VARIANTS]:
        task = load_task(name)
        row = {str(b): timed_run(task, f"SOBA[batch_size={b}]")[0] for b in (1, 16, 64, 100, 1024)}
        row["float64"] = timed_run(task, "SOBA", "float64")[0]
        rows[name] = row | {"SABA / SOBA": timed_run(task, "SABA")[0] / row["64"]}
    return pd.DataFrame(rows).T


def tenfold(task: Task) -> Task:
    problem, inner = task.problem, task.problem.inner
    data = jax.tree.map(lambda leaf: np.concatenate([leaf] * 10, inner.sample_axis), inner.data)
    x = np.tile(problem.outer_var0, 10) if inner.per_sample_x else problem.outer_var0
    return Task(replace(problem, inner=replace(inner, data=data), outer_var0=x))


def scaling() -> pd.DataFrame:
    """Ratios for ten times the training samples: time per iteration, and memory."""
    rows = {}
    for name in ["simulated", *REAL]:
        tasks = load_task(name), tenfold(load_task(name))
        row = {}
        for solver in ("SOBA", "AmIGO", "SABA"):
            (before, small), (after, large) = (timed_run(task, solver) for task in tasks)
            row[f"{solver} time"] = after / before
        rows[name] = row | {"SABA memory": large.program.peak_bytes / small.program.peak_bytes}
    return pd.DataFrame(rows).T


def _seconds(function: Callable[[], Any], repeats: int = 5) -> float:
    durations = []
    for _ in range(repeats):
        began = time.perf_counter()
        function()
        durations.append(time.perf_counter() - began)
    return min(durations)


def metrics() -> pd.DataFrame:
    """Seconds of evaluation in a 5 s run of SOBA, and milliseconds per kind of metric."""
    rows = {}
    for name in ["simulated", *REAL, *VARIANTS]:
        task, began = load_task(name), time.perf_counter()
        outcome = run_solver(load_solver("SOBA"), task, max_time=5)
        overhead = time.perf_counter() - began - outcome.rows[-1]["time"]
        point = outcome.result["inner_var"], outcome.result["outer_var"]
        averages = Evaluator(replace(task, strongly_convex=False), "float32")
        rows[name] = {
            "evaluation and compilation": overhead,
            "points": len(outcome.rows),
            "ms, at the iterate": 1e3 * _seconds(partial(averages, *point)),
        }
        if task.strongly_convex and not task.closed_form:
            Evaluator(task, "float32", exact=True)(task.problem.inner_var0, task.problem.outer_var0)
            cold = Evaluator(task, "float32", exact=True)
            rows[name]["ms, exact and cold"] = 1e3 * _seconds(partial(cold, *point), repeats=1)
    return pd.DataFrame(rows).T


def limits() -> pd.DataFrame:
    """Microseconds: SOBA's iteration, and its six products alone on one core with BLAS."""
    rows = {}
    with threadpool_limits(1):
        square = np.ones((1024, 1024), np.float32)
        peak = 2 * 1024**3 / _seconds(partial(np.matmul, square, square))
        for name in REAL:
            z = np.atleast_2d(load_task(name).problem.inner_var0).astype(np.float32)
            (k, p), repeats = z.shape, 200
            batch, residuals = np.ones((p, 64), np.float32), np.ones((k, 64), np.float32)
            seconds = sum(
                _seconds(partial(np.matmul, np.broadcast_to(left, (repeats, *left.shape)), right))
                for left, right in ((z, batch), (residuals, batch.T.copy()))
            )
            rows[name] = {"BLAS": 3e6 * seconds / repeats, "at peak rate": 12e6 * k * p * 64 / peak}
    for name, row in rows.items():
        row["SOBA"] = timed_run(load_task(name), "SOBA")[0]
    table = pd.DataFrame(rows).T
    table.attrs["summary"] = f"Peak rate: {peak / 1e9:.0f} GFLOP/s."
    return table
