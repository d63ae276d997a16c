"""The counted calls equal the closed cost formula of each method."""

import numpy as np
import pytest
from helpers import costly
from numpy_problem import M, N, Oracles, start

KINDS = ["inner_grad_calls", "outer_grad_calls", "hvp_calls", "cross_calls", "value_calls"]
K, B, T, Q, DEPTHS = 20, 6, 2, 3, 4
# The per-sample calls of one oracle on a batch, and on all the data.
G, F, HV, JV, _ = B * np.eye(5, dtype=int)
G_ALL, F_ALL, HV_ALL, JV_ALL = G * N // B, F * M // B, HV * N // B, JV * N // B
D, D_ALL = G + HV + JV + F, G_ALL + HV_ALL + JV_ALL + F_ALL
E, E_ALL = G + Q * HV + JV + F, G_ALL + Q * HV_ALL + JV_ALL + F_ALL

_oracles = Oracles()
UNIFORMS = np.array([_oracles.uniform() for _ in range(K)])
PRODUCTS = (UNIFORMS * DEPTHS).astype(int).sum()
COIN_RESETS = 1 + (UNIFORMS[1:] < 0.3).sum()
RESETS = len(range(0, K, int(0.7 * (N + M) / B)))

BATCH, LOOP = {"batch_size": B}, {"n_inner_steps": T}
SUM, TERM = BATCH | {"n_shia_steps": Q}, BATCH | {"n_hia_steps": DEPTHS}
COSTS = {
    "SOBA": (BATCH, K * D),
    "MA-SOBA": (BATCH, K * D),
    "S-TFBO": (BATCH, K * D),
    "SABA": (BATCH | {"mode_init_memory": "full"}, D_ALL + K * D),
    "MA-SABA": (BATCH, K * D),
    "SRBA": (BATCH | {"period_frac": 0.7}, RESETS * D_ALL + (K - RESETS) * 2 * D),
    "SPABA": (BATCH | {"probability": 0.3}, COIN_RESETS * D_ALL + (K - COIN_RESETS) * 2 * D),
    "NSBO": (BATCH | LOOP, K * (D + 2 * T * HV)),
    "AmIGO": (BATCH | LOOP, K * (T * G + T * HV + JV + F)),
    "FSLA": (BATCH, K * (G + HV + 2 * JV + 3 * F)),
    "StocBiO": (SUM | LOOP, K * (T * G + Q * HV + JV + F)),
    "BSA": (TERM | LOOP, K * (T * G + JV + F) + PRODUCTS * HV),
    "TTSA": (TERM, K * (G + JV + F) + PRODUCTS * HV),
    "MRBO": (SUM, K * 2 * E),
    "SUSTAIN": (TERM, 2 * (K * (G + JV + F) + PRODUCTS * HV)),
    "VRBO": (SUM | LOOP | {"period_frac": 0.7}, RESETS * E_ALL + K * 2 * T * E),
    "F2SA": (BATCH | LOOP, K * (T + 1) * (2 * G + F)),
    "F2BA": (LOOP, K * (T + 1) * (2 * G_ALL + F_ALL)),
    "MEHA": ({}, K * (4 * G_ALL + 2 * F_ALL)),
    "BOME": (LOOP, K * ((T + 2) * G_ALL + F_ALL)),
    "PZOBO": (LOOP | {"n_gaussian_vectors": Q}, K * ((Q + 1) * T * G_ALL + F_ALL)),
    "ITD": (LOOP, K * (T * (G_ALL + HV_ALL + JV_ALL) + F_ALL)),
    "LancBiO": ({"restart_period": 4}, K * D_ALL + K // 4 * HV_ALL),
}


@pytest.mark.parametrize("name", costly(COSTS))
def test_calls_equal_the_cost_formula(name):
    parameters, cost = COSTS[name]
    run = start(name, **parameters)
    run.step(K)
    assert run.calls_by_kind == dict(zip(KINDS, cost.tolist(), strict=True))
    assert run.oracle_calls == cost.sum()
