"""Result files with curves in closed form, laid out as benchopt writes them."""

import numpy as np
import pandas as pd

OBJECTIVE = "Bilevel Optimization[dtype=float32,exact=False,max_calls=1000,max_time=None]"
CALLS = np.array([0, 1, 3, 10, 30, 100, 300, 1000])


def run(solver, values, repetition=0, calls=CALLS, **columns):
    """A run that ends in inf has diverged."""
    values = np.asarray(values, float)
    calls = calls[: len(values)]
    return pd.DataFrame(
        {
            "dataset_name": "toy[size=1]",
            "objective_name": OBJECTIVE,
            "solver_name": solver,
            "base_seed": 0,
            "idx_rep": repetition,
            "run_date": "2027-01-01",
            "system-processor": "one chip",
            "stop_val": calls,
            "time": calls / 100,
            "objective_oracle_calls": calls,
            "objective_value": values,
            "objective_diverged": np.isinf(values).astype(int),
        }
        | columns
    )


def falling(final, rate=0.02):
    """From 1 to `final`."""
    return [*(final + (1 - final) * np.exp(-rate * CALLS[:-1])), final]


def frame(*runs):
    return pd.concat(runs, ignore_index=True)
