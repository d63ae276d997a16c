"""Each solver follows its NumPy transcription, step by step and call by call."""

import helpers
import numpy as np
import pytest
from numpy_problem import advance, calls_made, start
from numpy_rules import RULES, transcribe

# Three epochs of the inner batches, and at least three resets or restarts.
N_STEPS = 13
STEPS = {"step_size": 0.17, "outer_ratio": 0.7, "random_state": 3}
BATCHES = STEPS | {"batch_size": 5}
SAGA = BATCHES | {"mode_init_memory": "zero", "sampling": "iid"}
PARAMETERS = {
    "SOBA": BATCHES,
    "MA-SOBA": BATCHES | {"momentum": 0.3},
    "SABA": SAGA,
    "MA-SABA": SAGA | {"momentum": 0.3},
    "SRBA": BATCHES | {"period_frac": 0.8, "radius": None},
    "SPABA": BATCHES | {"probability": 0.4, "radius": None},
    "NSBO": BATCHES | {"n_inner_steps": 2},
    "S-TFBO": BATCHES,
    "AmIGO": BATCHES | {"n_inner_steps": 3},
    "FSLA": BATCHES,
    "StocBiO": BATCHES | {"n_inner_steps": 2, "n_shia_steps": 3},
    "BSA": BATCHES | {"n_inner_steps": 2, "n_hia_steps": 4},
    "TTSA": BATCHES | {"n_hia_steps": 4},
    "MRBO": BATCHES | {"n_shia_steps": 3, "eta": 0.8},
    "SUSTAIN": BATCHES | {"n_hia_steps": 4, "eta": 0.8},
    "VRBO": BATCHES | {"n_inner_steps": 3, "n_shia_steps": 2, "period_frac": 0.8},
    "F2SA": BATCHES | {"n_inner_steps": 3, "lmbda0": 1.4, "delta_lmbda": 0.3, "share_batch": False},
    "F2BA": STEPS | {"n_inner_steps": 3, "lmbda": 4.0},
    "MEHA": STEPS | {"tau": 0.6, "c0": 1.7, "c_exponent": 0.4},
    "BOME": STEPS | {"n_inner_steps": 3, "eta": 0.8, "choice_phi": "grad_norm"},
    "PZOBO": STEPS | {"n_inner_steps": 2, "mu": 0.03, "n_gaussian_vectors": 4},
    "ITD": {"step_size": 0.17, "step_size_outer": 0.3, "n_inner_steps": 3, "warm_start": True},
    "LancBiO": STEPS | {"restart_period": 4},
}
ADAM, FULL = {"outer_optimizer": "adam"}, {"batch_size": "full"}
VARIANTS = [
    ("SABA", {"mode_init_memory": "full"}),
    ("MA-SABA", {"mode_init_memory": "full", "sampling": "reshuffle"}),
    ("SRBA", {"radius": 0.1}),
    ("SRBA", {"period_frac": 0.01}),  # The period rounds down to zero.
    ("SPABA", {"radius": 0.1, "probability": None}),
    ("FSLA", {"step_size": 1.5, "outer_ratio": 20.0}),  # The momentum weight is capped.
    ("S-TFBO", {"step_size": 2.0, "random_state": 2}),  # a_v overtakes a_z.
    ("F2SA", {"share_batch": True}),
    ("BOME", {"choice_phi": "value"}),
    ("BOME", {"eta": 0.01}),  # The multiplier is clipped at zero.
    ("ITD", {"warm_start": False}),
    *((name, FULL) for name in ["SOBA", "SABA", "SUSTAIN"]),
    ("SRBA", FULL | {"period_frac": 2.0}),
    *((name, ADAM) for name in ["SOBA", "MA-SABA", "S-TFBO", "VRBO", "F2SA", "BOME", "ITD"]),
]
# What the papers leave free. With the defaults, these are all tied to step_size or to t.
FREED = {"decay_scale": 4.5, "v_step": 0.11, "neumann_step": 0.23, "y_step": 0.07, "eta": 0.6}
FREE = {
    name: {key: FREED[key] for key in FREED if key in helpers.SOLVERS[name].parameters}
    for name in PARAMETERS
}
FREE = {name: free for name, free in FREE.items() if free.keys() - PARAMETERS[name].keys()}


def test_every_solver_has_a_rule_or_is_adaptive():
    assert set(PARAMETERS) == set(RULES) == set(helpers.ENGINE_SOLVERS) - {"AID", "HOAG"}


@pytest.mark.parametrize(
    ("name", "changes"),
    [(name, FREE.get(name, {})) for name in PARAMETERS]
    + [(name, {}) if name in ("SOBA", "TTSA") else helpers.in_full(name, {}) for name in FREE]
    + VARIANTS,
    ids=lambda value: (
        value if isinstance(value, str) else ",".join(f"{k}={v}" for k, v in value.items())
    ),
)
def test_solver_follows_its_rule(name, changes):
    parameters = PARAMETERS[name] | changes
    run = start(name, **parameters)
    iterates, calls = transcribe(name, **parameters)
    for k in range(1, N_STEPS + 1):
        for label, actual, expected in zip("zx", advance(run, k), next(iterates), strict=True):
            np.testing.assert_allclose(
                actual, expected, rtol=0, atol=1e-10, equal_nan=False, err_msg=f"{label}, step {k}"
            )
        assert calls_made(run) == dict(calls), f"step {k}"
