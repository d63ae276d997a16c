"""The Python interface beside `benchopt run`."""

import time

import numpy as np
import pandas as pd

import bilevel_bench as bb
from benchmarks.commands import CHUNKS, OURS, run
from benchmarks.in_process import load_task

N_ROUNDS, N_POINTS, EAGER_STEPS = 8, 12, 20


def against_benchopt() -> pd.DataFrame:
    """Microseconds per iteration of SOBA, as the lower quartile of alternating rounds."""
    rows = {}
    for dataset, chunk in CHUNKS.items():
        task, solver = load_task(dataset), f"SOBA[step_size=0.001,eval_freq={4 * chunk}]"
        theirs, ours = [], []
        for _ in range(N_ROUNDS):
            theirs.append(run(OURS, "-d", dataset, "-s", solver, "-n", N_POINTS).results["time"])
            result = bb.solve(task, solver, max_iterations=4 * chunk * N_POINTS)
            ours.append(result.curve["time"])
        benchopt, solve = (
            1e6 * np.quantile(np.diff(rounds)[:, 1:], 0.25) / (4 * chunk)
            for rounds in (theirs, ours)
        )
        began = time.perf_counter()
        bb.start(task, solver)
        restart = time.perf_counter() - began
        eager = bb.start(task, solver, eager=True).step(3)
        before = eager.time
        rows[dataset] = {
            "benchopt run": benchopt,
            "bb.solve": solve,
            "ratio": solve / benchopt,
            "ms to start again": 1e3 * restart,
            "ms per eager step": 1e3 * (eager.step(EAGER_STEPS).time - before) / EAGER_STEPS,
        }
    return pd.DataFrame(rows).T
