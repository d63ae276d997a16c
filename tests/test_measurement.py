"""The clock, the seeds and the stopping rule, under benchopt's runner and from Python."""

import textwrap

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import QUADRATIC, SMALL, benchopt_run, iterates, solve, solver, task

import bilevel_bench as bb
from benchmark_utils.checks.compilations import compilations
from benchmark_utils.engine.run import Run
from benchmark_utils.parameters import InputError
from benchmark_utils.problems.problem import FiniteSum, Problem
from benchmark_utils.problems.task import Task

SMALL_TASK = task("simulated", **SMALL)
PLAIN = """
import jax, jax.numpy as jnp, numpy as np
from benchopt import BaseSolver

@jax.jit
def slow(x):
    spin = jax.lax.fori_loop(0, 50, lambda _, a: jnp.tanh(a @ a), jnp.full((400, 400), x[0]))
    return x + spin[0, 0]

class Solver(BaseSolver):
    name = "plain"

    def set_objective(self, problem):
        self.z, self.x = problem.inner_var0, problem.outer_var0
        {set_up}

    def run(self, callback):
        while callback():
            x = self.x
            self.x = {step}

    def get_result(self):
        return dict(inner_var=self.z, outer_var={convert}(self.x))
"""


@pytest.fixture
def plain_solver(tmp_path):
    def write(step, convert="", set_up=""):
        file = tmp_path / f"plain_{len(list(tmp_path.iterdir()))}.py"
        file.write_text(textwrap.dedent(PLAIN).format(**locals()), "utf-8")
        return file

    return write


@pytest.fixture(params=["benchopt", "python"])
def curve_of(request):
    """The curve of a solver, by each interface. `budget` has the Objective's parameters."""

    def under_benchopt(name, dataset=QUADRATIC, iterations=None, **budget):
        listed = ",".join(f"{k}={v}" for k, v in ({"dtype": "float32"} | budget).items())
        # Up to 3, there is one evaluation per iteration.
        arguments = "-s", name, "-d", dataset, "-o", f"*[{listed}]"
        arguments += ("-n", iterations) if iterations else ()
        return benchopt_run(*arguments).rename(columns=lambda c: c.removeprefix("objective_"))

    def from_python(name, dataset=QUADRATIC, iterations=None, **budget):
        return bb.solve(bb.load_task(dataset), name, max_iterations=iterations, **budget).curve

    return under_benchopt if request.param == "benchopt" else from_python


def test_the_device_is_done_whenever_the_clock_stops(monkeypatch):
    readiness, advance = [], Run.advance

    def spy(run, *arguments):
        advance(run, *arguments)
        leaves = jax.tree.leaves(run._stepper.position.memory)
        readiness.append(all(leaf.is_ready() for leaf in leaves))

    monkeypatch.setattr(Run, "advance", spy)
    benchopt_run("-s", "SABA[eval_freq=5000]", "-d", "simulated", "-n", 4)
    assert readiness == [True] * 4


@pytest.mark.parametrize("convert", ["", "np.asarray"])
def test_work_that_a_plain_solver_does_not_wait_for_is_on_its_clock(
    convert, plain_solver, curve_of
):
    files = (
        plain_solver(step, convert, set_up="slow(self.x).block_until_ready()")
        for step in ("slow(x)", "slow(x).block_until_ready()")
    )
    times = [curve_of(file, iterations=3).time.iloc[-1] for file in files]
    # Dispatch alone is a thousand times shorter, so the margin can be wide.
    assert times[0] > times[1] / 20


def test_compilation_is_reported_apart_and_never_repeated():
    sizes = {**SMALL, "n_samples_inner": 103}  # A shape that no other test has compiled.
    loaded = task("simulated", **sizes)
    with compilations() as before_the_clock:
        run = bb.start(loaded, "AmIGO", max_iterations=8)
    with compilations() as durations:
        assert run.finish().curve.compile_time.min() > 0
        for step_size, repetition, seed in [(0.1, 1, 0), (0.03, 0, 0), (1, 2, 1)]:
            other = task("simulated", **sizes, random_state=seed)
            bb.solve(other, "AmIGO", step_size=step_size, repetition=repetition, max_iterations=8)
        benchopt_run("-s", "AmIGO[step_size=[0.1,0.2]]", "-d", loaded.name, "-n", 5, "-r", 2)
    # The solver and the estimate of its steps take two each, and the data's digest the last two.
    assert (len(before_the_clock), len(durations)) == (4, 2)


def test_filling_the_memory_is_the_solvers_work(curve_of):
    curve = curve_of("SABA[step_size=0.1,mode_init_memory=full,batch_size=full]", iterations=1)
    assert curve.oracle_calls.tolist() == [0, 2 * (3 * 101 + 75)]
    curve = curve_of("SABA[step_size=0.1,mode_init_memory=full,batch_size=full]", max_calls=5)
    assert curve[["iterations", "oracle_calls"]].to_numpy().tolist() == [[0, 0]]


def test_seeds_differ_by_repetition_and_random_state_but_not_by_setting():
    def after_40(repetition=0, **parameters):
        soba = solver("SOBA", batch_size=8, **parameters)
        return iterates(solve(soba, SMALL_TASK, "float64", repetition, max_iterations=40))

    assert np.allclose(after_40(), after_40(step_size=0.1 + 1e-12), atol=1e-10)
    assert not np.allclose(after_40(), after_40(repetition=1))
    assert not np.allclose(after_40(), after_40(random_state=2))


def test_rows_are_spaced_by_eval_freq_and_indexed_by_iteration():
    results = benchopt_run("-s", "SOBA[eval_freq=7]", "-d", QUADRATIC, "-n", 3)
    assert results.stop_val.tolist() == [0, 7, 14, 21]
    assert results.stop_reason.iloc[-1] == "max_runs"


@pytest.mark.parametrize(
    ("budget", "column"), [("max_calls", "oracle_calls"), ("max_time", "time")]
)
def test_a_converged_run_goes_on_to_the_end_of_its_budget(budget, column, curve_of):
    limit = {"max_calls": 10**6, "max_time": 0.2}[budget]
    curve = curve_of("SABA", **{budget: limit})
    assert 0.9 * limit < curve[column].iloc[-1] <= limit
    assert curve.stop_reason.iloc[-1] == budget


def test_a_plain_solver_gets_no_more_than_the_budget(curve_of):
    last = curve_of("Optuna", max_calls=60_000, max_time=None).iloc[-1]
    assert 57_000 < last.oracle_calls <= 60_000


@pytest.mark.parametrize("step_size", [3, 100])
def test_a_diverged_run_keeps_its_curve_and_counts_as_the_worst(step_size, curve_of):
    curve = curve_of(f"SABA[step_size={step_size}]", "simulated")
    *finite, last = curve.diverged
    assert (set(finite), last) == ({0}, 1)
    assert (curve.value.iloc[-1], curve.stop_reason.iloc[-1]) == (np.inf, "diverged")


def test_a_result_of_the_wrong_shape_is_not_broadcast(plain_solver, curve_of, monkeypatch):
    monkeypatch.setenv("BENCHOPT_RAISE_ON_ERROR", "1")
    with pytest.raises(InputError, match=r"outer_var has shape \(1,\); it must be \(3,\)"):
        curve_of(plain_solver("x[:1]"))


def test_a_solver_that_counts_no_calls_cannot_run_on_calls_alone(plain_solver):
    with pytest.raises(InputError, match="reports no oracle_calls"):
        bb.solve(SMALL_TASK, plain_solver("x"), max_calls=100)


@pytest.mark.parametrize("strategy", ["iteration", "tolerance", "run_once"])
def test_a_solver_that_starts_anew_for_each_point_gives_one_curve(strategy, tmp_path):
    (file := tmp_path / f"{strategy}.py").write_text(
        f"""
from benchopt import BaseSolver
class Solver(BaseSolver):
    name, sampling_strategy = "anew", "{strategy}"
    def set_objective(self, problem): self.z, self.x0 = problem.inner_var0, problem.outer_var0
    def run(self, stop): self.n = {"int(1 / stop)" if strategy == "tolerance" else "stop"}
    def get_result(self):
        return dict(inner_var=self.z, outer_var=self.x0 / (1 + self.n), oracle_calls=100 * self.n)
""",
        "utf-8",
    )
    expected = benchopt_run("-s", file, "-d", QUADRATIC, "-o", "*[max_calls=3000]")
    curve = bb.solve(SMALL_TASK, file, max_calls=3000).curve
    assert curve.value.tolist() == expected.objective_value.tolist()
    assert curve.stop_reason.iloc[-1] == expected.stop_reason.iloc[-1]
    assert (len(curve) > 5) == (strategy != "run_once")


def test_unusual_starts_run():
    offsets = np.arange(2000.0)  # Closed over, so a constant of the compiled code.
    level = FiniteSum(lambda z, x, row: (z["a"] - x - jnp.mean(offsets) * row) ** 2, np.ones(3))
    for z in ({"a": 0}, {"a": 0, "empty": np.zeros(0)}):
        result = solve(solver("SOBA"), Task(Problem(level, level, z, -2)), max_iterations=1)
        assert result.z["a"] == pytest.approx(0.2 * 997.5)
