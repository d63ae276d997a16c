import re
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import SMALL, flat, in_full, iterates, solver, start, task
from hypothesis import given
from hypothesis import strategies as st

from benchmark_utils.engine import control, loop, streams
from benchmark_utils.engine.budget import Budget
from benchmark_utils.engine.settings import Settings
from benchmark_utils.engine.streams import Streams
from benchmark_utils.problems.evaluation import Evaluator
from benchmark_utils.problems.problem import FiniteSum, Problem
from benchmark_utils.problems.task import Task
from benchmark_utils.stochastic_jax_solver import StochasticJaxSolver


class State(NamedTuple):
    z: Any
    x: Any


def method(step):
    """A solver whose step is `step(self, z, x, inner) -> z`."""

    class Solver(StochasticJaxSolver):
        name = "test"
        parameters = {"batch_size": [64], "step_size": [0.1]}

        def init(self, z, x, inner, outer, hp):
            return State(z, x)

        def step(self, state, t, inner, outer, hp):
            return State(step(self, *state, inner), state.x)

    return Solver


def linear_task(slopes):
    level = FiniteSum(lambda z, x, slope: slope @ z, jnp.asarray(slopes, float))
    return Task(Problem(level, level, jnp.zeros(len(slopes[0])), jnp.zeros(1)))


def add_gradient(_, z, x, inner):
    return z + inner.sample(z, x).grad_z()


@given(n_batches=st.integers(1, 40_000), seed=st.integers(0, 2**32 - 1), read=st.integers(1, 2**15))
def test_each_epoch_has_each_batch_once_across_windows(n_batches, seed, read):
    source = Streams((n_batches, 3), "reshuffle", (seed,))
    order = [source.slide(np.zeros(3, int))[0, :read]]
    order += [source.slide(np.array([read, 0, 0]))[0]]
    order += [source.slide(np.array([streams.WINDOW, 0, 0]))[0]]
    order = np.concatenate(order)
    epochs = order[: len(order) // n_batches * n_batches].reshape(-1, n_batches)
    assert (np.sort(epochs) == np.arange(n_batches)).all()


def test_every_order_is_equally_likely_from_the_first_epoch():
    firsts = [
        Streams((3, 3), "reshuffle", (seed,)).slide(np.zeros(3, int))[0, :3] for seed in range(600)
    ]
    orders, counts = np.unique(firsts, axis=0, return_counts=True)
    assert len(orders) == 6
    assert counts.min() > 70


@pytest.mark.parametrize(
    ("n", "size"), [(3, 2), (10, 4), (10, 1), (10, 9), (10, 5), (10, 11), (10, "full")]
)
def test_an_epoch_weighs_and_counts_each_sample_once(n, size):
    n_batches = 1 if size == "full" else -(-n // size)
    run = start(method(add_gradient).get_instance(batch_size=size), linear_task(np.eye(n)))
    run.step(3 * n_batches)
    assert run.z / (3 * n_batches) == pytest.approx(np.full(n, 1 / n))
    assert run.oracle_calls == run.calls_by_kind["inner_grad_calls"] == 3 * n


def test_a_full_saga_table_holds_the_true_mean():
    run = start(solver("SABA", batch_size=2, mode_init_memory="full"), linear_task([[0], [1], [0]]))
    run.step(0)
    assert run.state.tables[0].mean.z == pytest.approx(1 / 3)
    assert run.calls_by_kind["hvp_calls"] == 3


@pytest.mark.parametrize("name", ["SABA", "SRBA"])
@pytest.mark.parametrize("batch_size", [100, in_full(255)])
def test_variance_reduction_reaches_the_exact_solution_with_a_short_batch(name, batch_size):
    run = start(solver(name, batch_size=batch_size), task("simulated"))
    run.step(10_000)
    assert Evaluator(task("simulated"), "float64")(run.z, run.x)["grad_norm_sq"] < 1e-24


@pytest.mark.parametrize("name", ["SOBA", "TTSA"])
def test_iterates_do_not_depend_on_where_the_run_pauses(name):
    straight, paused = (start(solver(name), task("simulated", **SMALL)) for _ in range(2))
    straight.step(40_000)
    for count in (1, 2, 777, 16_384, 16_385, 40_000):
        paused.advance(Budget(max_iterations=count))
    assert (iterates(straight) == iterates(paused)).all()
    assert straight.calls_by_kind == paused.calls_by_kind


@given(budget=st.integers(1, 3 * 10**6))
def test_a_call_budget_stops_at_the_first_iteration_that_reaches_it(budget):
    budgeted, shorter = (
        start(solver("SRBA", period_frac=3), task("simulated", **SMALL)) for _ in range(2)
    )
    budgeted.advance(Budget(max_calls=budget))
    shorter.step(budgeted.iterations - 1)
    assert shorter.oracle_calls < budget <= budgeted.oracle_calls


def test_counts_do_not_overflow():
    def step(_, z, x, inner):
        inner.all().report("hvp", 10**8)
        return z

    run = start(method(step).get_instance(), linear_task(np.eye(1000)))
    run.step(50)
    assert run.oracle_calls == 5 * 10**12


def test_control_flow_draws_fresh_batches_and_counts_what_runs():
    def step(_, z, x, inner):
        def add(z):
            return add_gradient(_, z, x, inner)

        z = control.loop(2, add, add(z))
        z = control.cond(z.sum() > 0, lambda: add(z), lambda: control.loop(50, add, z))
        z, _ = control.scan(lambda z, _: (add(z), None), z, jnp.arange(2))
        z = control.while_loop(lambda z: z.sum() < 7.5, add, z)
        return control.vmap(add, jnp.stack([z] * 4))[0]

    run = start(method(step).get_instance(batch_size=1), linear_task(np.eye(9)))
    run.step(1)
    assert run.z == pytest.approx(np.ones(9))
    assert run.oracle_calls == 8 + 4


def test_an_oracle_is_counted_once_per_point_and_vector():
    def step(_, z, x, inner):
        g, other, v = inner.full(z, x), inner.full(z, x), z + 1
        return g.value() + g.grad_z() + g.grad_x() + g.hvp(z) + g.hvp(z) + g.hvp(v) + other.value()

    run = start(method(step).get_instance(), linear_task(np.eye(5)))
    run.step(1)
    assert {k: v for k, v in run.calls_by_kind.items() if v} == {
        "inner_grad_calls": 5,
        "hvp_calls": 10,
        "value_calls": 5,
    }


@pytest.mark.parametrize(
    ("step", "error", "message"),
    [
        (
            lambda _, z, x, inner: jax.lax.fori_loop(
                0, 3, lambda i, z: add_gradient(_, z, x, inner), z
            ),
            RuntimeError,
            "benchmark_utils.engine.control",
        ),
        (lambda self, z, x, inner: self.step_size * z, AttributeError, "read hp.step_size"),
        (
            lambda _, z, x, inner: control.loop(40_000, lambda z: add_gradient(_, z, x, inner), z),
            ValueError,
            "drew more than 16384 batches",
        ),
    ],
)
def test_steps_that_would_be_silently_wrong_are_refused(step, error, message):
    with pytest.raises(error, match=message):
        start(method(step).get_instance(batch_size=1), linear_task(np.eye(4))).step(1)


def test_random_numbers_are_fresh_and_well_distributed():
    def step(_, z, x, inner):
        u, normal = control.uniform(), control.normal_like(x, 1)[0, 0]
        return z + jnp.array([u, u**2, normal, normal**2])

    run = start(method(step).get_instance(), linear_task(np.eye(4)))
    run.step(40_000)
    assert run.z / 40_000 == pytest.approx([1 / 2, 1 / 3, 0, 1], abs=0.02)


def loop_operations(run, shape):
    """The operations of the compiled code that make an array of this shape."""
    return re.findall(rf"= f64\[{shape}\]\S* ([\w-]+)\(", run.program.iterate.as_text())


@pytest.mark.parametrize(("dataset", "shape"), [("digits", "17,10,64"), ("simulated", "16,100")])
def test_saga_tables_are_updated_in_place(dataset, shape):
    text = start(solver("SABA"), task(dataset)).program.iterate.as_text()
    bodies = re.findall(r"body=(%[\w.-]+)", text)
    body = "".join(part for part in text.split("\n\n") if part.split(" ")[0] in bodies)
    operations = re.findall(rf"= f64\[{shape}\]\S* ([\w-]+)\(", body)
    assert operations
    assert "copy" not in operations


def test_a_batch_touches_only_its_own_sample_weights():
    operations = set(loop_operations(start(solver("SOBA"), task("digits")), 1078))
    assert {"scatter", "dynamic-update-slice"} & operations
    assert not operations & {"add", "multiply", "broadcast"}


def test_a_vmap_over_settings_follows_the_single_runs():
    saba, steps = solver("SABA", batch_size=16), [0.01, 0.03, 0.1]
    problem = task("digits").on_device("float64")[0]
    window = Streams((68, 23), "iid", (0, 1)).slide(np.zeros(3, int))
    chunk = loop.Chunk(0, 30, 2**30, 0, 0, 0, 0).packed(np.zeros(3))

    def thirty_steps(step_size):
        hp = Settings(
            {"step_size": step_size, "outer_ratio": 0.1},
            {"batch_size": 16, "mode_init_memory": "zero"},
        )
        inputs = loop.Inputs(problem, hp, jnp.asarray(window))
        saba_loop = loop.Loop(saba.method())
        memory, _ = saba_loop.iterate(saba_loop.start(inputs)[0], jnp.asarray(chunk), inputs)
        return saba.iterates(memory.state)

    zs, xs = jax.jit(jax.vmap(thirty_steps))(jnp.array(steps))
    for step_size, z, x in zip(steps, zs, xs, strict=True):
        run = start(
            solver("SABA", batch_size=16, step_size=step_size, outer_ratio=0.1), task("digits")
        )
        run.step(30)
        assert flat((z, x)) == pytest.approx(iterates(run), rel=1e-9, abs=1e-12)
