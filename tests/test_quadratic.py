import jax
import numpy as np
import pytest
from helpers import DATASETS, SMALL, task
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from benchmark_utils.problems.evaluation import Evaluator
from benchmark_utils.problems.exact import ValueFunction


def failure(**parameters):
    return DATASETS["simulated"].get_instance(**parameters).get_data().get("failure")


def mean_matrices(level, problem):
    """The blocks zz, xx and xz of the Hessian of the loss that solvers see."""
    (zz, _), (xz, xx) = jax.jit(jax.hessian(level.value, (0, 1)))(
        problem.inner_var0, problem.outer_var0
    )
    return np.array(zz), np.array(xx), np.array(xz)


@given(
    sizes=st.tuples(st.integers(1, 40), st.integers(1, 40), st.integers(1, 6), st.integers(1, 6)),
    mu=st.floats(0.05, 0.5),
    curvatures=st.tuples(*[st.floats(0.5, 9)] * 4),
    cross=st.tuples(*[st.floats(0, 0.04)] * 2),
    seed=st.integers(0, 99),
)
def test_the_drawn_means_have_the_stated_spectra(sizes, mu, curvatures, cross, seed):
    names = "L_inner_inner", "L_inner_outer", "L_outer_inner", "L_outer_outer"
    problem = task(
        "simulated",
        **dict(zip(SMALL, sizes, strict=True)),
        **dict(zip(names, curvatures, strict=True)),
        mu_inner=mu,
        L_cross_inner=cross[0],
        L_cross_outer=cross[1],
        random_state=seed,
    ).problem
    (a, b, c), (f, h, k) = (
        mean_matrices(level, problem) for level in (problem.inner, problem.outer)
    )
    for matrix, largest in zip((a, b, f, h), curvatures, strict=True):
        eigenvalues = np.linalg.eigvalsh(matrix)
        assert eigenvalues[-1] == pytest.approx(largest)
        assert eigenvalues[0] == pytest.approx(mu if len(matrix) > 1 else largest)
    assert [np.linalg.norm(m, 2) for m in (c, k)] == pytest.approx(cross, abs=1e-12)


def test_the_default_condition_number_is_ten():
    problem = task("simulated").problem
    a, _, c = mean_matrices(problem.inner, problem)
    assert np.linalg.cond(a) == pytest.approx(10)
    assert np.linalg.norm(c, 2) == pytest.approx(0.1)


def test_each_sample_is_strongly_convex_in_z():
    problem = task("simulated", **SMALL).problem
    sample = jax.tree.map(lambda leaf: leaf[3], problem.inner.data)
    hessian = jax.hessian(problem.inner.loss)(problem.inner_var0, problem.outer_var0, sample)
    assert np.linalg.eigvalsh(hessian)[0] == pytest.approx(0.1)


def test_the_closed_forms_agree_with_numerical_solutions():
    quadratic = task("simulated", **SMALL)
    solve = ValueFunction(quadratic.on_device("float64")[0]).solve
    z, x = np.ones(7), np.array([0.3, -1.0, 2.0])
    metrics, found = Evaluator(quadratic, "float64")(z, x), solve(x)
    best = minimize(lambda x: solve(x)[:2], x, jac=True, tol=1e-10)
    assert metrics["value_func"] == pytest.approx(found.value, rel=1e-10)
    assert metrics["grad_norm_sq"] == pytest.approx(found.gradient @ found.gradient, rel=1e-9)
    assert metrics["inner_distance"] == pytest.approx(np.sum((z - found.z) ** 2), rel=1e-9)
    assert metrics["value"] == metrics["suboptimality"] == pytest.approx(found.value - best.fun)


def test_exactly_the_problems_without_a_minimum_are_refused(monkeypatch):
    from benchmark_utils.tasks import quadratic

    drawn, solve = [], quadratic.solve
    monkeypatch.setattr(quadratic, "solve", lambda g, f: drawn.append((g, f)) or solve(g, f))
    verdicts = set()
    for seed in range(12):
        sizes = {"dim_inner": 2, "dim_outer": 2, "n_samples_inner": 16, "n_samples_outer": 16}
        refusal = failure(**sizes, L_cross_inner=0.3, L_cross_outer=0.5, random_state=seed)
        g, f = drawn[-1]
        # h is f on the graph of z*, which these columns span.
        graph = np.vstack([-np.linalg.solve(g.zz, g.xz.T), np.eye(2)])
        hessian = graph.T @ np.block([[f.zz, f.xz.T], [f.xz, f.xx]]) @ graph
        assert (refusal is None) == (np.linalg.eigvalsh(hessian)[0] > 0)
        verdicts.add(refusal and "no minimum" in refusal)
    assert verdicts == {None, True}


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"mu_inner": 2}, "L_inner_inner=1.0 is not allowed; it must be at least mu_inner=2.0"),
        ({"mu_inner": 0}, "mu_inner=0 is not allowed; it must be a number above 0"),
        ({"mu_inner": -1}, "mu_inner=-1"),
        ({"L_cross_inner": -0.1}, "L_cross_inner=-0.1"),
        ({"dim_inner": 0}, "dim_inner=0"),
        ({"n_samples_inner": 10**9}, "GB of memory"),
    ],
)
def test_bad_settings_are_named(parameters, message):
    assert message in failure(**parameters)


def test_the_data_is_factors_not_matrices():
    problem = task("simulated", n_samples_inner=32768, dim_outer=10).problem
    assert sum(np.asarray(leaf).nbytes for leaf in jax.tree.leaves(problem)) < 100e6
