"""What a solver's author relies on, with classes defined on the spot as in a notebook."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpy_problem
import optax
import pytest
from helpers import QUADRATIC, benchopt_run, text_of
from numpy_problem import ALL, TASK, hypergradient, inner_solution

import bilevel_bench as bb
from benchmark_utils.checks.compilations import compilations
from benchmark_utils.checks.known_problem import weighted_task
from benchmark_utils.engine import diagnostics
from bilevel_bench import control, outer_step, tree

F64 = {"dtype": "float64"}
ADAM = {"outer_optimizer": "adam", **F64}
both_ways = pytest.mark.parametrize("eager", [False, True], ids=["compiled", "eager"])


class State(NamedTuple):
    z: Any
    x: Any
    more: Any = None


def defined(step, more=lambda z, x, hp: None):
    """A solver whose step is `step(state, t, inner, outer, hp)`."""

    class Mine(bb.StochasticJaxSolver):
        parameters = {"step_size": [0.1], "batch_size": [5], "outer_optimizer": ["sgd"]}

        def init(self, z, x, inner, outer, hp):
            return State(z, x, more(z, x, hp))

        def step(self, state, t, inner, outer, hp):
            return step(state, t, inner, outer, hp)

    return Mine


def keep_progress(state, t, inner, outer, hp):
    z = tree.add_scaled(
        state.z, -hp.step_size * control.progress(), inner.sample(*state[:2]).grad_z()
    )
    return State(z, state.x, control.loop(2, lambda _: control.progress(), state.more))


Scheduled = defined(keep_progress, lambda *_: control.progress())


@both_ways
def test_progress_is_the_part_of_the_calls_spent_before_the_iteration(eager):
    run = bb.start(TASK, Scheduled, max_calls=90, eager=eager, **F64)
    assert run.state.more == 0
    while (before := run.oracle_calls) < 90:
        assert run.step().state.more == before / 90
    assert run.step(5).oracle_calls == before


def test_progress_counts_past_32_bits_wherever_the_run_pauses():
    def costly(state, t, inner, outer, hp):
        inner.all().report("hvp", 7_000_001)
        return state._replace(more=state.more + jnp.sin(1e3 * control.progress()))

    solver, cost = defined(costly, lambda *_: 0.0), 7_000_001 * numpy_problem.N
    straight, paused = (bb.start(TASK, solver, max_calls=10**11, **F64) for _ in range(2))
    for count in (1, 7, 92, 200):
        paused.step(count)
    assert straight.step(300).state.more == paused.state.more
    assert paused.state.more == pytest.approx(np.sin(1e3 * np.arange(300) * cost / 1e11).sum())


@both_ways
def test_progress_needs_a_budget_in_calls(eager):
    with pytest.raises(bb.InputError, match=r"Mine calls control.progress\(\).*max_calls"):
        bb.start(TASK, Scheduled, max_time=1, eager=eager, **F64).step()


def test_a_tuning_cuts_a_schedule_short_without_squeezing_it():
    steps, options = [1e-4, 1e-3, 1e-2, 0.03, 0.1, 0.3], {"max_calls": 1600, **F64}
    non_convex = bb.Task(TASK.problem)  # So that `value` depends on z.
    record = bb.tune(non_convex, Scheduled, step_size=steps, n_repetitions=1, **options).record
    assert (record.budget_fraction < 1).any()
    for row in record.itertuples():
        run = bb.start(non_convex, Scheduled, step_size=row.step_size, **options)
        assert run.step(row.iterations).metrics()["value"] == pytest.approx(row.score, rel=1e-9)


class Watched(bb.load_solver("SOBA")):
    def diagnostics(self, state, exact):
        truth = {"z": exact.z, "v": exact.v, "x": exact.hypergradient}
        return {f"true_{name}": truth[name][0] for name in truth} | {
            "h": exact.value,
            "gap": tree.norm(tree.sub(state.z, exact.z)) ** 2,
        }


def test_diagnostics_see_the_truth_and_cost_the_solver_nothing():
    options = {"max_iterations": 5, "batch_size": 5, **F64}
    result, reference = bb.solve(TASK, Watched, **options), bb.solve(TASK, "SOBA", **options)
    same = reference.curve.columns.drop(["time", "compile_time"])
    assert result.curve[same].equals(reference.curve[same])
    z, last = inner_solution(result.x), result.curve.iloc[-1]
    v = -np.linalg.solve(
        numpy_problem.g.hessian(z, result.x), numpy_problem.f.grad_z(ALL, z, result.x)
    )
    expected = [z[0], v[0], hypergradient(result.x)[0], numpy_problem.f.value(ALL, z, result.x)]
    assert last[["true_z", "true_v", "true_x", "h"]].tolist() == pytest.approx(expected, rel=1e-8)
    assert result.curve.gap.tolist() == pytest.approx(result.curve.inner_distance.tolist())
    assert bb.solve(bb.Task(TASK.problem), Watched, **options).curve.gap.isna().all()


def test_diagnostics_that_read_nothing_exact_solve_nothing_and_reach_result_files(
    tmp_path, monkeypatch
):
    (file := tmp_path / "watching.py").write_text(
        text_of("solvers/soba.py")
        + "\n    def diagnostics(self, state, exact):\n        return {'x0': state.x[0]}\n",
        "utf-8",
    )
    monkeypatch.setattr(diagnostics, "ValueFunction", None)
    results = benchopt_run("-s", file, "-d", QUADRATIC, "-n", 2)
    assert results.objective_x0.iloc[[0, -1]].tolist() == [
        -2,
        results.final_results.iloc[-1]["outer_var"][0],
    ]


@pytest.mark.parametrize(
    ("numbers", "message"),
    [
        ({"value": 1.0}, "'value', which is a column already"),
        ({"time": 1.0}, "'time', which is a column already"),
        ({"v": np.ones(3)}, "must return numbers, but 'v' is"),
        (3.0, "must return a dict"),
    ],
)
def test_wrong_diagnostics_are_named(numbers, message, monkeypatch):
    monkeypatch.setattr(Watched, "diagnostics", lambda *_: numbers)
    with pytest.raises(bb.InputError, match=message):
        bb.solve(TASK, Watched, max_iterations=1, batch_size=5, **F64)


def test_a_subclass_has_its_parents_parameters_but_not_its_name():
    class Slower(bb.load_solver("MA-SOBA")):
        parameters = {"momentum": [0.5], "brake": [0.0]}

    assert (Slower.name, Slower.family) == ("Slower", "Single loop")
    assert Slower.defaults() == bb.load_solver("MA-SOBA").defaults() | {"momentum": 0.5, "brake": 0}
    with pytest.raises(bb.InputError, match="Slower: momentum=2 is not allowed"):
        bb.solve(TASK, Slower, momentum=2)


OPTIMIZERS = {
    "chain": lambda rate: optax.chain(optax.clip_by_global_norm(0.1), optax.adamw(rate)),
    "schedule": lambda rate: optax.inject_hyperparams(optax.sgd)(
        optax.linear_schedule(rate, rate / 10, 4), momentum=0.9
    ),
    "noise": lambda rate: optax.noisy_sgd(rate, key=0),
}


@pytest.mark.parametrize(
    ("name", "dtype"), [("chain", "float32"), ("schedule", "float64"), ("noise", "float32")]
)
def test_a_solver_can_keep_its_own_optax_state(name, dtype):
    def step(state, t, inner, outer, hp):
        gradient = inner.full(state.z, state.x).grad_z()
        update, more = OPTIMIZERS[name](hp.step_size).update(gradient, state.more, state.z)
        return State(optax.apply_updates(state.z, update), state.x, more)

    solver = defined(step, lambda z, x, hp: OPTIMIZERS[name](hp.step_size).init(z))
    run = bb.start(TASK, solver, dtype=dtype).step(6)
    with jax.enable_x64(dtype == "float64"):
        optimizer, z = OPTIMIZERS[name](0.1), jnp.asarray(numpy_problem.Z0)
        memory = optimizer.init(z)
        for _ in range(6):
            gradient = jnp.asarray(numpy_problem.g.grad_z(ALL, np.asarray(z), numpy_problem.X0))
            update, memory = jax.jit(optimizer.update)(gradient, memory, z)
            z = z + update
    assert run.z == pytest.approx(np.asarray(z), rel=1e-5)
    assert jax.tree.structure(run.state.more) == jax.tree.structure(memory)


RATES = np.linspace(0.1, 2, 23)


@pytest.mark.parametrize(
    ("batch_size", "move"),
    [
        (1, lambda x, d: tree.add_scaled(x, RATES, d)),
        (5, lambda x, d: tree.add_scaled(x, RATES, d)),
        (5, lambda x, d: x + tree.add(d, 0.25)),
        (5, lambda x, d: x + tree.add(RATES, d)),
    ],
    ids=["rates, one sample", "rates", "a scalar", "a NumPy array"],
)
def test_any_arithmetic_on_a_per_sample_x_is_that_on_a_dense_one(batch_size, move):
    def step(state, t, inner, outer, hp):
        return State(state.z, move(state.x, inner.sample(state.z, state.x).grad_x()))

    declared, dense = (
        bb.start(weighted_task(flag), defined(step), batch_size=batch_size, **F64).step(7).x
        for flag in (True, False)
    )
    assert declared == pytest.approx(dense, rel=1e-12)


@both_ways
def test_an_edit_in_place_changes_later_oracles_and_no_earlier_one(eager):
    def step(state, t, inner, outer, hp):
        z, v = dict(state.z), {"w": jnp.ones(2)}
        g = inner.full(z, state.x)
        z["w"] = z["w"] + 100
        first = g.hvp(v)
        v["w"] = 3 * v["w"]
        second, gradient = g.hvp(v), g.grad_z()
        gradient["w"] = 0 * gradient["w"]
        return state._replace(more=jnp.stack([one["w"] for one in (first, second, g.grad_z())]))

    level = bb.FiniteSum(lambda z, x, _: jnp.sum(z["w"] ** 3) * x, np.zeros(4))
    cubic = bb.Task(bb.Problem(level, level, {"w": np.array([1.0, 2.0])}, 1.0))
    run = bb.start(cubic, defined(step, lambda *_: jnp.zeros((3, 2))), eager=eager).step()
    assert run.state.more.tolist() == [[6, 12], [18, 36], [3, 12]]
    assert run.calls_by_kind["hvp_calls"] == 2 * 4


def on_x(move):
    """A solver that moves x by `move(x, t)`, where the direction at x is x itself."""
    return defined(lambda state, t, *_: State(state.z, move(state.x, t)))


def adam_by_hand(n_steps, project=lambda x: x):
    x, first, second = numpy_problem.X0, 0, 0
    for k in range(1, n_steps + 1):
        first, second = 0.9 * first + 0.1 * x, 0.999 * second + 0.001 * x**2
        x = project(x - 0.3 * first / (1 - 0.9**k) / (np.sqrt(second / (1 - 0.999**k)) + 1e-8))
    return x


def rejected_by_cond(x, t):
    trial = 0.9 * adam_step(x)
    return control.cond(t % 4 == 1, lambda: trial, lambda: x)


def adam_step(x):
    return outer_step(x, x, 0.3)


@both_ways
@pytest.mark.parametrize(
    ("move", "expected"),
    [
        (lambda x, t: adam_step(adam_step(x)), adam_by_hand(16)),
        (lambda x, t: control.loop(3, adam_step, x), adam_by_hand(24)),
        (lambda x, t: control.cond(t % 2 == 0, lambda: adam_step(x), lambda: x), adam_by_hand(4)),
        (lambda x, t: jnp.where(t % 4 == 0, adam_step(x), x), adam_by_hand(2)),
        (lambda x, t: tree.where(t % 4 == 1, adam_step(x), x), adam_by_hand(2)),
        (rejected_by_cond, adam_by_hand(2, lambda x: 0.9 * x)),
        (lambda x, t: 0.9 * adam_step(x), adam_by_hand(8, lambda x: 0.9 * x)),
    ],
    ids=["twice", "loop", "cond", "jnp.where", "tree.where", "rejected by cond", "projected"],
)
def test_adam_follows_the_steps_that_are_kept(move, expected, eager):
    run = bb.start(TASK, on_x(move), eager=eager, **ADAM).step(8)
    assert run.x == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("floor", [numpy_problem.X0, -2.0], ids=["from the start", "later"])
def test_adam_sees_the_gradients_at_a_corner_that_a_projection_holds_it_in(floor):
    def slope(t):
        return jnp.full(3, jnp.where(t == 0, 0, jnp.where(t < 30, 1, -0.5)), float)

    run = bb.start(
        TASK, on_x(lambda x, t: jnp.maximum(outer_step(x, slope(t), 0.3), floor)), **ADAM
    )
    assert (run.step(30).x == floor).all()
    adam, x = optax.adam(0.3), numpy_problem.X0
    memory = adam.init(x)
    for t in range(60):
        update, memory = adam.update(slope(t), memory)
        x = np.maximum(x + update, floor)
    assert run.step(30).x == pytest.approx(x, rel=1e-9)


@both_ways
@pytest.mark.parametrize(
    "move",
    [
        lambda x, t: [outer_step(x, -x, 1.0), adam_step(x)][1],
        lambda x, t: [moved := adam_step(x), adam_step(moved)][0],
        lambda x, t: control.loop(2, lambda _: adam_step(x), x),
        lambda x, t: control.vmap(lambda rate: outer_step(x, x, rate), jnp.array([0.1, 0.2]))[0],
    ],
    ids=["a trial first", "a probe after", "a line search", "side by side"],
)
def test_a_step_that_is_thrown_away_is_an_error_with_adam_alone(move, eager):
    assert bb.start(TASK, on_x(move), eager=eager, **F64).step(2).iterations == 2
    with pytest.raises(bb.InputError, match="throws away a result of outer_step"):
        bb.start(TASK, on_x(move), eager=eager, **ADAM).step(2)


def test_adam_is_refused_to_a_solver_that_never_calls_outer_step():
    solver = on_x(lambda x, t: x / 2)
    assert bb.start(TASK, solver, **F64).step().x == pytest.approx(numpy_problem.X0 / 2)
    with pytest.raises(bb.InputError, match="Mine never calls outer_step"):
        bb.start(TASK, solver, **ADAM)


def test_an_eager_step_sees_real_numbers_and_survives_its_errors(capsys):
    def step(state, t, inner, outer, hp):
        def halve(z):
            print(f"{t} {inner.full(z, state.x).value():.3f}")
            return z / 2 if z[0] > -1e9 else z

        if t == 1 and not step.is_mended:
            raise ZeroDivisionError
        return State(control.loop(2, halve, state.z), state.x)

    step.is_mended, run = False, bb.start(TASK, defined(step), eager=True, **F64)
    with pytest.raises(ZeroDivisionError):
        run.step(3)
    step.is_mended = True
    assert (run.iterations, run.step().z.tolist()) == (1, (numpy_problem.Z0 / 16).tolist())
    values = (
        numpy_problem.g.value(ALL, numpy_problem.Z0 / 2**k, numpy_problem.X0) for k in range(4)
    )
    assert capsys.readouterr().out.splitlines() == [
        f"{k // 2} {v:.3f}" for k, v in enumerate(values)
    ]


def test_a_changed_helper_or_constant_is_compiled_anew_and_nothing_else():
    cell = {"shift": np.zeros(3), "helper": lambda x: x / 2}
    solver = on_x(lambda x, t: cell["helper"](x) + cell["shift"])

    def moved():
        return bb.start(TASK, solver, **F64).step().x - numpy_problem.X0 / 2

    assert moved().tolist() == [0, 0, 0]
    with compilations() as durations:
        moved()
    assert durations == []
    cell["shift"] = np.array([0.0, 0.0, 4.0])
    assert moved() == pytest.approx([0, 0, 4])
    cell["helper"] = lambda x: x / 2 + 1
    assert moved() == pytest.approx([1, 1, 5])
    cell["shift"] *= 2
    assert moved() == pytest.approx([1, 1, 9])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_an_edited_constant_or_data_array_of_a_loss_is_seen(dtype):
    target, data = np.ones(2), np.ones(3)
    level = bb.FiniteSum(lambda z, x, row: jnp.sum((z - target * x * row) ** 2) / 2, data)
    mine = bb.Task(bb.Problem(level, level, np.zeros(2), 1.0))
    for edited, product in ((data, 2), (target, 4), (data, 8)):
        edited *= 2
        result = bb.solve(mine, "SOBA", step_size=0.1, max_iterations=1, dtype=dtype)
        assert (result.curve.value[0], result.z[0]) == pytest.approx((product**2, 0.1 * product))


@both_ways
def test_control_flow_leaves_the_callers_dicts_alone(eager):
    def add_one(values):
        values["n"] = values["n"] + 1
        return values

    def step(state, t, inner, outer, hp):
        once, twice = (control.loop(n, add_one, state.more)["n"] for n in (1, 2))
        never, _ = control.scan(lambda n, _: (n + 1, n), state.more["n"], jnp.arange(0))
        return state._replace(more={"n": 100 * once + 10 * twice + never})

    def in_a_branch(state, t, *_):
        return state._replace(
            more=control.cond(t == 0, lambda: add_one(state.more), lambda: state.more)
        )

    def more(*_):
        return {"n": 0.0}

    assert bb.start(TASK, defined(step, more), eager=eager, **F64).step().state.more == {"n": 120}
    with pytest.raises(bb.InputError, match="edits the state in place"):
        bb.start(TASK, defined(in_a_branch, more), eager=eager, **F64).step()


def test_a_state_without_z_and_x_is_explained():
    class Nameless(Scheduled):
        def init(self, z, x, inner, outer, hp):
            return {"z": z, "x": x}

        def step(self, state, t, inner, outer, hp):
            return state

    with pytest.raises(bb.InputError, match="define iterates"):
        bb.solve(TASK, Nameless, max_iterations=1)
