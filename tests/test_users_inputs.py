"""What users' code and data hold is computed rightly, or refused by name."""

import independent
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from click.testing import CliRunner
from helpers import QUADRATIC, SMALL, benchopt_run, task, text_of
from hypothesis import given
from hypothesis import strategies as st

import bilevel_bench as bb
from benchmark_utils.bridge import fingerprint, internals
from benchmark_utils.engine import own_loop
from benchmark_utils.problems.problem import balanced
from bilevel_bench.cli import main

RNG = np.random.default_rng(0)
ROWS, TARGETS = RNG.normal(size=(60, 3)), RNG.normal(size=60)
CENTS = RNG.integers(0, 10**10, (60, 3))


def squared_error(z, x, sample):
    return (sample[0] @ z - sample[1]) ** 2 / 2


def penalty(z, x):
    return jnp.exp(x) * z @ z / 2


def ridge(loss, data, penalty=penalty, z=None):
    outer = bb.FiniteSum(squared_error, (ROWS, TARGETS))
    z = np.zeros(3) if z is None else z
    return bb.Task(
        bb.Problem(bb.FiniteSum(loss, data, penalty), outer, z, 0.0), strongly_convex=True
    )


def first_value(task, **options):
    return bb.solve(task, "SOBA", max_iterations=1, **options).curve.value[0]


@pytest.mark.parametrize(
    ("data", "scale", "read", "name"),
    [
        (CENTS, 1e10, lambda a: a, r"problem.inner.data\[0\] holds 9\d+"),
        (-CENTS, -1e10, lambda a: a, r"problem.inner.data\[0\] holds -9\d+"),
        (CENTS * 1e30, 1e40, lambda a: a, r"problem.inner.data\[0\] holds 9.*e\+39"),
        (np.arange(60), 1e10, lambda row: jnp.asarray(CENTS)[row], "a loss closes over"),
    ],
    ids=["int64", "negative", "float64", "closed over"],
)
def test_numbers_past_32_bits_are_refused_in_float32_and_right_in_float64(data, scale, read, name):
    wide = ridge(lambda z, x, s: squared_error(z, x, (read(s[0]) / scale, s[1])), (data, TARGETS))
    with pytest.raises(bb.InputError, match=name):
        first_value(wide)
    expected = independent.ridge((CENTS / 1e10, TARGETS), (ROWS, TARGETS), 1)
    assert first_value(wide, dtype="float64") == pytest.approx(expected)


@pytest.mark.parametrize(
    ("z", "message"),
    [
        (np.array(1j), "inner_var0 holds complex128"),
        ({"w": [np.zeros(3), 2j]}, r"inner_var0\['w'\]\[1\] has the type complex"),
        ({"w": np.zeros(3), "activation": jnp.tanh}, r"inner_var0\['activation'\] has the type"),
        ({"w": np.zeros(3), "order": np.arange(3)}, r"inner_var0\['order'\] holds int64"),
    ],
)
def test_a_leaf_of_z_that_is_no_real_array_is_named(z, message):
    with pytest.raises(bb.InputError, match=message):
        ridge(squared_error, (ROWS, TARGETS), z=z)


@pytest.mark.parametrize("leaf", [np.array(["a"] * 60), jnp.tanh])
def test_a_leaf_of_the_data_that_is_no_number_is_named(leaf):
    with pytest.raises(bb.InputError, match=r"problem.inner.data\[2\] must hold numbers"):
        ridge(squared_error, (ROWS, TARGETS, leaf))


PRIOR = np.full(3, 2.0)


@pytest.mark.parametrize("prior", [PRIOR, np.float64(2)], ids=["array", "scalar"])
def test_a_numpy_constant_in_a_penalty_runs_in_float32(prior):
    held = ridge(squared_error, (ROWS, TARGETS), lambda z, x: jnp.exp(x) * (prior * z) @ z / 2)
    assert first_value(held) == pytest.approx(independent.ridge(*[(ROWS, TARGETS)] * 2, 2))


@pytest.mark.parametrize("make_key", [jax.random.key, jax.random.PRNGKey])
def test_random_keys_can_be_data(make_key):
    def mask(key):
        return jax.random.randint(key, (3,), 0, 2, jnp.int32)

    def dropped(z, x, sample):
        return squared_error(z, x, (mask(sample[0]) * sample[1], sample[2]))

    keys = jax.random.split(make_key(0), 60)
    dropout = ridge(dropped, (keys, ROWS, TARGETS))
    kept = np.asarray(jax.vmap(mask)(keys)) * ROWS
    expected = independent.ridge((kept, TARGETS), (ROWS, TARGETS), 1)
    assert first_value(dropout, batch_size=10) == pytest.approx(expected)
    other = ridge(dropped, (keys[::-1], ROWS, TARGETS))
    assert fingerprint.of_problem(dropout, "float32") != fingerprint.of_problem(other, "float32")


@given(n=st.integers(1, 5000), size=st.integers(1, 5000))
def test_a_batch_is_never_nearly_empty_where_a_smaller_size_helps(n, size):
    used = balanced(size, n)
    count = -(-n // used)
    assert count == -(-n // size)
    assert used <= size
    assert n - (count - 1) * used >= min(used / 3, used - count + 1)


@pytest.mark.parametrize(("size", "sizes"), [(100, {51, 50}), (50, {34, 33})])
def test_a_size_just_under_the_samples_gives_even_batches(size, sizes):
    run, counts = bb.start(task("simulated", **SMALL), "SOBA", step_size=0.1, batch_size=size), [0]
    counts += [run.step().calls_by_kind["inner_grad_calls"] for _ in range(6)]
    assert set(np.diff(counts)) == sizes


@pytest.mark.parametrize(
    ("template", "old", "new", "title"),
    [
        (
            "datasets/template_dataset.py",
            "strongly_convex=True",
            "recipe=None",
            "has a hypergradient",
        ),
        (
            "solvers/template_stochastic_solver.py",
            "    def init(",
            "    def skip(self, problem): return problem.inner.per_sample_x, 'no'\n    def init(",
            "gives the same iterates on a per-sample x",
        ),
    ],
)
def test_a_check_that_did_not_run_says_skipped(template, old, new, title, tmp_path):
    (file := tmp_path / f"skips_{len(old)}.py").write_text(
        text_of(template).replace(old, new), "utf-8"
    )
    result = CliRunner().invoke(main, ["check", str(file)])
    assert (result.exit_code, result.output.count("skipped")) == (0, 1), result.output
    assert f"skipped {title}" in result.output


BROKEN = {
    "-s": (
        "from benchmark_utils.stochastic_jax_solver import StochasticJaxSolver\n"
        "class Solver(StochasticJaxSolver):\n    name = 'Broken'\n    def init(self): pass\n"
    ),
    "-d": text_of("datasets/template_dataset.py").replace("shape = (", "shape = 1 / 0, ("),
}
RAISES = (
    BROKEN["-s"] + "    def step(self): pass\n    def __init__(self, **_): raise KeyError('no')\n"
)


@pytest.mark.parametrize(
    ("option", "source", "message"),
    [
        ("-s", BROKEN["-s"], "must define step; see docs/add_a_solver.md"),
        ("-s", RAISES, 'Error when initializing Solver: "Broken"'),
        ("-d", BROKEN["-d"], "ZeroDivisionError"),
    ],
    ids=["no step", "raises when created", "dataset raises"],
)
def test_a_broken_file_loses_none_of_the_other_runs(
    option, source, message, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(internals, "RAISE_ON_ERROR", False)
    (file := tmp_path / f"broken_{len(source)}.py").write_text(source, "utf-8")
    results = benchopt_run("-s", "SOBA", "-d", QUADRATIC, option, file, "-s", "SABA", "-n", 1)
    assert results.solver_name.nunique() == 2
    assert message in capsys.readouterr().out


def test_a_plain_solver_waits_for_its_own_arrays_and_no_others():
    class Holder:
        pass

    own, others, donated, solver = jnp.ones(3), jnp.ones(4), jnp.ones(5), Holder()
    solver.state = Holder()
    solver.state.history = [{"x": own}, donated]
    donated.delete()
    found = list(own_loop._arrays_in(vars(solver), own_loop.MAX_DEPTH))
    assert [id(one) for one in found] == [id(own)]
    assert any(one is others for one in jax.live_arrays())
