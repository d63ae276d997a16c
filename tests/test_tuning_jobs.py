import numpy as np
import pytest
from helpers import BENCHMARK, DATASETS, ENGINE_SOLVERS, SMALL, solver

from benchmark_utils.checks.running import run_solver
from benchmark_utils.tuning import jobs
from benchmark_utils.tuning.jobs import Case, Limit

# They stop or restart at a tolerance, so two settings do not take the same path.
ADAPTIVE = {"AID", "HOAG", "LancBiO"}
BUDGET = {"dtype": "float64", "max_time": None}


def case_of(dataset="simulated", **parameters):
    objective = BENCHMARK.get_benchmark_objective().get_instance(**BUDGET)
    return Case.load(DATASETS[dataset].get_instance(**parameters), objective, 0, 100)


@pytest.mark.parametrize("name", ENGINE_SOLVERS)
def test_a_batched_setting_follows_its_curve_under_benchopt(name):
    case = case_of(**SMALL)
    common = {"eval_freq": 8} | (
        {"batch_size": 16} if "batch_size" in solver(name).defaults() else {}
    )
    first = solver(name, **common)
    batched = jobs.traits(case, first).batched
    assert bool(batched) == (name not in ADAPTIVE)
    assert "period_frac" not in batched
    if name in ADAPTIVE:
        return
    batch = {key: [part * getattr(first, key) for part in (1, 0.7, 0.4)] for key in batched}
    points = jobs.engine_points(case, first, 1, batch, Limit(32), (2, 1, 0))
    for index in range(3):
        alone = solver(name, **common, **{key: batch[key][index] for key in batch})
        outcome = run_solver(alone, case.objective.task, max_runs=4, repetition=1, **BUDGET)
        for field in ("value", "iterations", "oracle_calls"):
            found = [getattr(level[index], field) for level in points]
            np.testing.assert_allclose(found, outcome.curve(field)[[1, 2, 4]], rtol=1e-9)
    assert len({point.value for point in points[-1]}) == 3


def test_one_diverged_setting_leaves_its_batch_alone():
    case = case_of("digits")
    [[good, bad]] = jobs.engine_points(
        case, solver("SABA"), 0, {"step_size": [0.1, 1e9]}, Limit(200), (0,)
    )
    [[alone]] = jobs.engine_points(case, solver("SABA"), 0, {}, Limit(200), (0,))
    assert (bad.diverged, bad.value, good.diverged) == (True, np.inf, False)
    assert good.value == pytest.approx(alone.value, rel=1e-9)


def test_a_batch_is_split_to_fit_the_memory(monkeypatch):
    case = case_of(**SMALL)
    monkeypatch.setattr(
        jobs, "CPU_BATCH_BYTES", 5.5 * case.create_run(solver("SABA")).program.peak_bytes
    )
    assert jobs.traits(case, solver("SABA")).max_width == 5


def test_tuning_sees_no_test_data():
    case = case_of("digits")
    assert "test_error" in case.objective.task.averages
    assert (case.task.averages, case.task.metrics) == ({}, None)
