"""Every solver: through the checks of `bilevel-bench check`, by each interface, on each task."""

from dataclasses import replace
from functools import cache
from itertools import cycle, product

import jax
import numpy as np
import pandas as pd
import pytest
from helpers import (
    ENGINE_SOLVERS,
    QUADRATIC,
    REPRESENTATIVES,
    SMALL,
    SOLVERS,
    benchopt_run,
    costly,
    flat,
    in_full,
    iterates,
    solve,
    solver,
    start,
    task,
)
from scipy import sparse

import bilevel_bench as bb
from benchmark_utils.checks.known_problem import known_task, weighted_task
from benchmark_utils.checks.solver import solver_checks
from benchmark_utils.problems.exact import ValueFunction
from benchmark_utils.problems.precision import precision
from benchmark_utils.problems.splits import Samples, Splits
from benchmark_utils.problems.task import Task
from benchmark_utils.tasks.regularization import regularization_task

WITHOUT_FULL = (*REPRESENTATIVES, "AID", "HOAG", "MEHA", "SRBA")


def test_there_are_26_solvers_and_each_family_has_its_representative():
    assert len(SOLVERS) == 26
    families = sorted(SOLVERS[name].family for name in REPRESENTATIVES)
    assert families == sorted({one.family for one in SOLVERS.values()})


@pytest.mark.parametrize("name", costly(SOLVERS))
def test_passes_the_solver_checks(name):
    with jax.numpy_rank_promotion("raise"):
        for check in solver_checks(SOLVERS[name]).values():
            check()  # Each raises with its reason.
    if name in ENGINE_SOLVERS:  # The check on a per-sample x compares iterates that have moved.
        parameters = {"batch_size": 5} if "batch_size" in SOLVERS[name].parameters else {}
        run = start(solver(name, **parameters), weighted_task(True)).step(8)
        assert not np.allclose(run.x, weighted_task(True).problem.outer_var0)


def test_the_closed_form_behind_the_checks_is_right():
    known, x = known_task(), np.array([0.3, -1.0, 2.0])
    found = ValueFunction(known.on_device("float64")[0]).solve(x)
    metrics = known.metrics(found.z, x)
    assert metrics["grad_norm_sq"] == pytest.approx(found.gradient @ found.gradient, rel=1e-9)
    assert metrics["inner_distance"] < 1e-20


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        *(
            (name, one.defaults()) if name in WITHOUT_FULL else in_full(name, one.defaults())
            for name, one in SOLVERS.items()
        ),
        in_full("AID", solver("AID").defaults() | {"inner_solver": "lbfgs"}),
        ("ITD", solver("ITD").defaults() | {"warm_start": False}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_python_and_benchopt_give_one_curve_which_converges(name, parameters):
    listed = ",".join(f"{key}={value!r}" for key, value in parameters.items())
    budget = "-o", "*[max_calls=1e6,max_time=None]"
    results = benchopt_run("-s", f"{name}[{listed}]", "-d", QUADRATIC, *budget)
    small = task("simulated", **SMALL)
    result = bb.solve(small, name, max_calls=1e6, **parameters)
    expected = results.rename(columns=lambda column: column.removeprefix("objective_"))
    columns = result.curve.columns.difference(["time", "compile_time"])
    pd.testing.assert_frame_equal(result.curve[columns], expected[columns], check_exact=True)
    assert (result.x == results.final_results.iloc[-1]["outer_var"]).all()
    assert result.curve.grad_norm_sq.iloc[-1] < result.curve.grad_norm_sq[0] / 20
    assert result.curve.oracle_calls.iloc[-1] > 0
    if name in ENGINE_SOLVERS:
        assert_lowers_for_cuda(start(solver(name, **parameters), small, "float32").program)


def assert_lowers_for_cuda(program):
    with precision("float32"):
        for function, arguments in program.functions():
            exported = jax.export.export(function, platforms=["cuda"])(*arguments)
            assert exported.platforms == ("cuda",)
            assert "lapack" not in exported.mlir_module()


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        *(
            (name, {}) if name in REPRESENTATIVES else in_full(name, {})
            for name in SOLVERS
            if name != "Optuna"
        ),
        in_full("AID", {"inner_solver": "lbfgs"}),
        in_full("ITD", {"warm_start": False}),
    ],
)
def test_defaults_cut_the_gradient_twentyfold_on_simulated(name, parameters):
    curve = bb.solve(task("simulated"), name, max_calls=2e7, **parameters).curve
    assert curve.grad_norm_sq.iloc[-1] < curve.grad_norm_sq[0] / 20


@pytest.mark.parametrize("name", costly(ENGINE_SOLVERS))
def test_eager_equals_compiled(name):
    parameters = {"batch_size": 5} if "batch_size" in SOLVERS[name].parameters else {}
    compiled, eager = (
        start(solver(name, **parameters), weighted_task(True), eager=flag).step(6)
        for flag in (False, True)
    )
    assert iterates(eager) == pytest.approx(iterates(compiled), rel=1e-9, abs=1e-12)
    assert eager.calls_by_kind == compiled.calls_by_kind
    assert eager.program.state_bytes == compiled.program.state_bytes


def test_optuna_says_why_it_skips():
    for loaded, reason in [
        (task("simulated"), "x has 100 entries"),
        (Task(replace(task("simulated", **SMALL).problem, outer_bounds=None)), "outer_bounds"),
    ]:
        with pytest.raises(bb.InputError, match=f"Optuna skips this problem: .*{reason}"):
            bb.solve(loaded, "Optuna")


def test_optuna_starts_at_x0_and_reports_the_inner_solution():
    result = solve(solver("Optuna"), task("breast_cancer"), "float64", max_iterations=1)
    assert result.x == pytest.approx(np.full(30, -2))
    assert result.curve.inner_distance.iloc[-1] < 1e-9
    assert result.curve.value_calls.iloc[-1] == 171


@cache
def sparse_task():
    rng = np.random.default_rng(0)
    rows = sparse.random_array((200, 50), density=0.1, format="csr", rng=rng)
    splits = Splits(*Samples(rows, rng.integers(3, size=200)).split([130, 70], rng))
    return regularization_task(splits, binary=False, rng=None)


OTHER_TASKS = {
    "cnn": lambda: task("digits", model="cnn", width=2),
    "representation": lambda: task("digits", task="representation", width=4),
    "sparse": sparse_task,
}
ALWAYS = set(zip(REPRESENTATIVES, cycle(OTHER_TASKS), strict=False))


@pytest.mark.parametrize(
    ("name", "kind"),
    [case if case in ALWAYS else in_full(*case) for case in product(ENGINE_SOLVERS, OTHER_TASKS)],
)
def test_runs_on_networks_and_sparse_data(name, kind):
    # Steps on x must be long enough to show in float32.
    wanted = {"n_inner_steps": 2, "outer_ratio": 1e-3}
    parameters = {key: wanted[key] for key in wanted.keys() & SOLVERS[name].parameters.keys()}
    loaded = OTHER_TASKS[kind]()
    run = start(solver(name, **parameters), loaded, "float32")
    # BOME leaves x alone for as long as descending f also lowers g.
    run.step(100 if name == "BOME" else 3)
    assert np.isfinite(iterates(run)).all()
    assert (flat(run.x) != flat(loaded.problem.outer_var0).astype("float32")).any()
