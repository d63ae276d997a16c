import numpy as np
import pytest
from helpers import ENGINE_SOLVERS, SMALL, SOLVERS, costly, iterates, solver, start, task

from benchmark_utils.parameters import InputError, rule_like
from benchmark_utils.problems.problem import FiniteSum, Problem
from benchmark_utils.problems.task import Task


@pytest.mark.parametrize(
    ("name", "parameter", "values", "allowed"),
    [
        ("SOBA", "batch_size", [0, -1, 2.5, "half", None, True], "or 'full'"),
        ("SOBA", "step_size", [0, -0.1, "inf", float("nan"), "fast", [1], 10**400], "above 0"),
        ("SOBA", "outer_ratio", [0, -1], "above 0"),
        ("SOBA", "eval_freq", [0, -1], "an integer from 1"),
        ("SOBA", "random_state", [-1, 0.5], "an integer from 0"),
        ("SOBA", "outer_optimizer", ["lion"], "'sgd' or 'adam'"),
        ("SRBA", "period_frac", [0], "above 0"),
        ("SABA", "mode_init_memory", ["banana"], "'zero' or 'full'"),
        ("BOME", "choice_phi", ["banana"], "'grad_norm' or 'value'"),
        ("MRBO", "eta", [0, 1.5], "at most 1"),
        ("VRBO", "n_inner_steps", [1], "an integer from 2"),
        ("ITD", "inner_solver", ["lbfgs"], "'gd'"),
        ("ITD", "warm_start", ["maybe"], "True or False"),
    ],
)
def test_a_bad_value_is_named_with_what_is_allowed(name, parameter, values, allowed):
    for value in values:
        instance = solver(name, **{parameter: value})  # Failing here would lose the grid.
        with pytest.raises(InputError) as error:
            start(instance, task("simulated", **SMALL))
        assert f"{name}: {parameter}={value!r}" in str(error.value)
        assert allowed in str(error.value)


@pytest.mark.parametrize("name", SOLVERS)
def test_no_parameter_goes_unchecked(name):
    solver(name).checked()
    for parameter in SOLVERS[name].parameters:
        for value in ("banana", -1):
            with pytest.raises(InputError, match=parameter):
                solver(name, **{parameter: value}).checked()


def test_spellings_of_a_value_give_one_name():
    typed = solver("SRBA", step_size="1e-3", outer_ratio=1, batch_size="1e2", radius="none")
    assert str(typed) == str(solver("SRBA", step_size=0.001, batch_size=100))
    assert solver("ITD", warm_start="false").checked()["warm_start"] is False


def test_a_parameter_without_a_rule_follows_its_default():
    assert rule_like(0.1).convert("1e-3") == 0.001
    assert rule_like(None).convert("1e-3") == 0.001
    assert rule_like(None).convert("None") is None
    assert rule_like("a").convert([1, 2]) == (1, 2)
    with pytest.raises(ValueError):  # noqa: PT011
        rule_like(3).convert(2.5)


@pytest.mark.parametrize(
    "name", costly(["SOBA", "SABA", "SRBA", "VRBO", "SPABA"], ["SABA", "SRBA"])
)
def test_a_batch_above_n_is_the_full_batch(name):
    runs = [
        start(solver(name, batch_size=size), task("simulated", **SMALL)) for size in ("full", 1000)
    ]
    for run in runs:
        run.step(5)
    assert (iterates(runs[0]) == iterates(runs[1])).all()
    assert runs[0].calls_by_kind["hvp_calls"] % SMALL["n_samples_inner"] == 0


def test_every_engine_solver_takes_an_outer_optimizer():
    assert all(SOLVERS[name].parameters["outer_optimizer"] == ["sgd"] for name in ENGINE_SOLVERS)


def test_a_state_that_cannot_fit_is_refused_before_it_is_allocated():
    with pytest.raises(InputError, match=r"The state of LancBiO needs about [\d,.]+ GB .* Raise"):
        start(solver("LancBiO", restart_period=10**6), wide_task())


def test_work_space_that_cannot_fit_is_refused_too():
    with pytest.raises(InputError, match=r"needs about [\d,.]+ GB"):
        start(solver("ITD", n_inner_steps=10**6), wide_task())


def wide_task():
    level = FiniteSum(lambda z, x, row: (z[row] - x[0]) ** 4, np.arange(4))
    return Task(Problem(level, level, np.zeros(10**6), np.zeros(1)))
