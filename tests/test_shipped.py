"""The grids, their best settings and the reference results agree with each other and the code."""

import re

import pandas as pd
import pytest
from benchopt.cli import benchopt
from benchopt.results import read_results
from helpers import BENCHMARK, ROOT, SOLVERS

from benchmark_utils.reporting.aggregate import compare
from benchmark_utils.reporting.files import read
from benchmark_utils.tuning.config import problems, read_config, solvers

CLEANING = ["datacleaning0_5", "datacleaning0_7", "datacleaning0_9"]
TASKS = ["quadratics", "ijcnn1", "covtype", *CLEANING, "datacleaning_cnn"]


def reference(task):
    [comparison] = compare(read(ROOT / "results" / f"{task}.parquet")[0])
    return comparison


@pytest.mark.parametrize("task", TASKS)
def test_the_reference_runs_are_those_of_the_tuned_grid(task):
    grid, best = (read_config(ROOT / "config" / f"{task}{end}.yml") for end in ("", "_best_params"))
    assert problems(grid, BENCHMARK) == problems(best, BENCHMARK)
    applicable = set(SOLVERS) - ({"Optuna"} if "cleaning" in task else set())
    assert {one.component.name for one in solvers(grid, BENCHMARK)} == applicable

    comparison = reference(task)
    winners = [s for s in read(ROOT / "config" / f"{task}_best_params.csv")[1] if s.is_best]
    assert {score.problem for score in winners} == {comparison.key}
    assert {str(s.setting) for s in winners} == {run.setting for run in comparison.runs}
    names = {str(one.component.get_instance(**one.settings[0])) for one in solvers(best, BENCHMARK)}
    assert names == {run.details["solver_name"] for run in comparison.runs}
    assert set(comparison.settings) == applicable
    assert {len(entry.runs) for entry in comparison.entries()} == {3 if "_cnn" in task else 5}
    assert {run.details["base_seed"] for run in comparison.runs} == {best.seed} != {grid.seed}


@pytest.mark.parametrize("task", TASKS)
def test_reference_results_are_small_and_name_no_machine(task):
    file = ROOT / "results" / f"{task}.parquet"
    results = read_results(file)
    assert file.stat().st_size < 1e6
    assert results.final_results.count() == 1
    assert not results.parallel.any()
    texts = pd.unique(results.drop(columns="final_results").astype(str).to_numpy().ravel())
    assert not [text for text in texts if re.search(r"(^|[\s=])/\w+/|\w:\\", str(text))]


@pytest.mark.parametrize(
    ("dataset", "tasks"),
    # Together where they share their compiled code.
    [
        ("mnist", ["datacleaning_cnn"]),
        ("mnist", CLEANING),
        ("covtype", ["covtype"]),
        ("ijcnn1", ["ijcnn1"]),
        (None, ["quadratics"]),
    ],
    ids=["cnn", "cleaning", "covtype", "ijcnn1", "quadratics"],
)
def test_best_parameters_run_and_start_as_the_reference_did(dataset, tasks, real_task, tmp_path):
    if dataset:
        real_task(dataset)
    for task in tasks:
        output = tmp_path / f"{task}.parquet"
        arguments = ["run", ROOT, "--config", ROOT / "config" / f"{task}_best_params.yml"]
        arguments += ["-n", 1, "-r", 1, "--no-plot", "--no-cache", "--output", output]
        benchopt(list(map(str, arguments)), standalone_mode=False)
        stored = {(run.setting, run.seed): run for run in reference(task).runs}
        runs = read(output)[0]
        assert {run.setting for run in runs} == {setting for setting, _ in stored}
        for run in runs:
            expected = stored[run.setting, run.seed].columns["value"][:2]
            assert run.columns["value"] == pytest.approx(expected, rel=0.02), run.setting
