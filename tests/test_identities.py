"""Identities between methods, and the adaptive methods against the exact hypergradient."""

from collections import Counter
from itertools import combinations, pairwise

import jax
import numpy as np
import numpy_problem
import pytest
from numpy.linalg import norm
from numpy.testing import assert_allclose
from numpy_problem import (
    ALL,
    DIM_X,
    DIM_Z,
    X0,
    M,
    N,
    advance,
    calls_made,
    f,
    g,
    hypergradient,
    inner_solution,
    start,
)

# The same as in the tests of the update rules, whose compiled code is then reused.
BATCHES = {"step_size": 0.17, "outer_ratio": 0.7, "batch_size": 5}
RATE = 0.3


def aid_steps(n_steps=3, **parameters):
    """The run, and for each iteration its z, the x that it began at and its direction."""
    run, x, steps = start("AID", step_size_outer=RATE, **parameters), X0, []
    for k in range(1, n_steps + 1):
        z, new_x = advance(run, k)
        steps.append((z, x, (x - new_x) / RATE))
        x = new_x
    return run, steps


def conjugate_gradients(hessian, b, v, tol, max_steps):
    """The solution and the number of products, one of them for the first residual."""
    residual = direction = b - hessian @ v
    products = 1
    while norm(residual) > tol and products <= max_steps:
        square, product = residual @ residual, hessian @ direction
        rate = square / (direction @ product)
        v, residual = v + rate * direction, residual - rate * product
        direction = residual + residual @ residual / square * direction
        products += 1
    return v, products


def test_the_reference_hypergradient_is_the_slope_of_the_value_function():
    def h(x):
        return f.value(ALL, inner_solution(x), x)

    slopes = [(h(X0 + shift) - h(X0 - shift)) / 2e-5 for shift in 1e-5 * np.eye(DIM_X)]
    assert_allclose(hypergradient(X0), slopes, atol=1e-8)


@pytest.mark.parametrize(
    ("name", "parameters", "twin", "twin_parameters"),
    [
        ("MA-SABA", {"momentum": 1.0}, "SABA", {}),
        ("NSBO", {"n_inner_steps": 0}, "MA-SOBA", {"momentum": 1.0}),
        ("SPABA", {"probability": 1.0}, "SRBA", {"period_frac": 0.01}),
        ("TTSA", {"n_hia_steps": 1}, "StocBiO", {"n_inner_steps": 1, "n_shia_steps": 0}),
    ],
)
def test_special_case_is_another_method(name, parameters, twin, twin_parameters):
    runs = start(name, **BATCHES, **parameters), start(twin, **BATCHES, **twin_parameters)
    # TTSA's steps decay, so it only shares its first iteration.
    ours, theirs = (np.concatenate(advance(run, 1 if name == "TTSA" else 20)) for run in runs)
    assert_allclose(ours, theirs, rtol=0, atol=1e-12, equal_nan=False)
    assert runs[0].calls_by_kind == runs[1].calls_by_kind


@pytest.mark.parametrize(("name", "parameters"), [("SABA", BATCHES), ("LancBiO", {})])
def test_limit_is_stationary(name, parameters):
    """Despite SABA's short batches, and LancBiO's period being above the size of z."""
    z, x = advance(start(name, **parameters | {"step_size": 0.05, "outer_ratio": 1.0}), 10_000)
    assert norm(hypergradient(x)) < 1e-9
    assert_allclose(z, inner_solution(x), atol=1e-9)


def test_f2ba_bias_is_inverse_to_lmbda():
    limits = [advance(start("F2BA", n_inner_steps=3, lmbda=w), 5000)[1] for w in (30.0, 300.0)]
    coarse, fine = (norm(hypergradient(x)) ** 2 for x in limits)
    assert coarse / fine == pytest.approx(100, rel=0.1)


@pytest.mark.parametrize("inner_solver", ["gd", "lbfgs"])
def test_aid_follows_the_exact_hypergradient(inner_solver):
    _, steps = aid_steps(inner_solver=inner_solver, tol=1e-11, n_inner_steps=500)
    for z, x, direction in steps:
        assert norm(g.grad_z(ALL, z, x)) <= 1e-11
        assert_allclose(direction, hypergradient(x), rtol=0, atol=1e-10)


def test_aid_warm_starts_a_bounded_number_of_conjugate_gradient_steps():
    run, steps = aid_steps(inner_solver="gd", tol=0.0, n_inner_steps=2, n_linear_steps=2)
    v = np.zeros(DIM_Z)
    for z, x, direction in steps:
        f_z, f_x = f.grad(ALL, z, x)
        v, _ = conjugate_gradients(g.hessian(z, x), -f_z, v, 0, 2)
        assert_allclose(direction, f_x + g.cross(ALL, z, x, v), rtol=0, atol=1e-12)
    assert run.calls_by_kind["hvp_calls"] == len(steps) * (1 + 2) * N


@pytest.mark.parametrize(("linear_solver", "n_products"), [("identity", 0), ("neumann", 3)])
def test_aid_sums_a_neumann_series(linear_solver, n_products):
    run, steps = aid_steps(
        inner_solver="gd", linear_solver=linear_solver, n_linear_steps=3, step_size=0.17
    )
    for z, x, direction in steps:
        f_z, f_x = f.grad(ALL, z, x)
        factor = np.eye(DIM_Z) - 0.17 * g.hessian(z, x)
        v = -0.17 * sum(np.linalg.matrix_power(factor, q) for q in range(n_products + 1)) @ f_z
        assert_allclose(direction, f_x + g.cross(ALL, z, x, v), rtol=0, atol=1e-12)
    assert run.calls_by_kind["hvp_calls"] == len(steps) * n_products * N


@pytest.mark.parametrize("rank", [2, DIM_Z, DIM_Z + 3])
def test_nystrom_inverts_the_damped_hessian_rebuilt_from_distinct_columns(rank):
    run, steps = aid_steps(
        inner_solver="gd", linear_solver="nystrom", n_linear_steps=rank, damping=0.3
    )
    rank = min(rank, DIM_Z)
    for z, x, direction in steps:
        (f_z, f_x), hessian, errors = f.grad(ALL, z, x), g.hessian(z, x), []
        for chosen in map(list, combinations(range(DIM_Z), rank)):
            columns = hessian[:, chosen]  # With all of them, H is rebuilt exactly.
            rebuilt = columns @ np.linalg.solve(columns[chosen], columns.T)
            v = -np.linalg.solve(rebuilt + 0.3 * np.eye(DIM_Z), f_z)
            errors.append(norm(direction - f_x - g.cross(ALL, z, x, v)))
        assert min(errors) < 1e-10
    assert run.calls_by_kind["hvp_calls"] == len(steps) * rank * N


@pytest.mark.parametrize("inner_solver", ["gd", "lbfgs"])
def test_aid_counts_every_evaluation_of_its_line_search(inner_solver):
    evaluations = Counter()

    def counted(level, penalty):
        def function(z, x):
            jax.debug.callback(lambda _: evaluations.update([level]), z)
            return penalty(z, x)

        return function

    task = numpy_problem.make_task(
        counted("g", numpy_problem.inner_penalty), counted("f", numpy_problem.outer_penalty)
    )
    parameters = {"task": task, "inner_solver": inner_solver, "linear_solver": "identity"}
    aid_steps(0, **parameters)  # The first run of compiled code takes a step to warm up.
    jax.effects_barrier()
    evaluations.clear()
    run, steps = aid_steps(**parameters)
    jax.effects_barrier()
    calls = Counter(calls_made(run))
    assert calls["cross_calls"] == len(steps) * N
    assert calls["outer_grad_calls"] == len(steps) * M == evaluations["f"] * M
    assert run.oracle_calls == evaluations["g"] * N + evaluations["f"] * M


def test_hoag_follows_its_step_rule():
    """Given the z of each inner solve, the rest of an iteration is determined."""
    branches = set()
    for tol, decay, first in [(1e-2, 0.8, 1), (0.3, 0.9, 1), (1e-11, 0.5, 1), (0.1, 0.9, 0.3)]:
        run = start("HOAG", tol=tol, tol_decay=decay, first_step=first)
        errors = [max(tol * decay**k, 1e-12) for k in range(26)]
        x, v, products, last_value, length = X0, np.zeros(DIM_Z), 0, None, None
        for k, (last_error, error) in enumerate(pairwise(errors), 1):
            z, new_x = advance(run, k)
            assert norm(g.grad_z(ALL, z, x)) <= error
            value, (f_z, f_x) = f.value(ALL, z, x), f.grad(ALL, z, x)
            v, count = conjugate_gradients(g.hessian(z, x), -f_z, v, error, 100)
            direction = f_x + g.cross(ALL, z, x, v)
            if k == 1:
                lipschitz = norm(direction) / np.sqrt(DIM_X) / first
            else:
                slack = error / 4 + 5 / 4 * last_error * length - lipschitz * length**2
                factor = 0.95 if value <= last_value + slack else 1 + (value > last_value + error)
                lipschitz *= factor
                branches.add(factor)
            assert_allclose(new_x, x - direction / lipschitz, rtol=0, atol=1e-9)
            x, last_value, length = new_x, value, norm(new_x - x)
            products += count
        assert run.calls_by_kind["hvp_calls"] == products * N
        assert run.calls_by_kind["cross_calls"] == k * N
        assert run.calls_by_kind["outer_grad_calls"] == k * M
    assert branches == {0.95, 1, 2}


def test_hoag_reaches_a_stationary_point():
    """The step rule only sees rises in f above the tolerance, so |grad h| follows its root."""
    _, x = advance(start("HOAG"), 300)
    assert norm(hypergradient(x)) < 1e-4
