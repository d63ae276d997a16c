"""Whole commands, on a working copy of the benchmark."""

import re
import signal

import numpy as np
import pytest
import yaml
from benchopt.benchmark import _list_parametrized_classes
from helpers import BENCHMARK, QUADRATIC, ROOT, SOLVERS, posix_only, task
from sklearn.datasets import load_digits


def finals(results):
    return results.dropna(subset="stop_reason")


@pytest.mark.full
def test_the_quickstart_improves_every_curve_and_makes_a_report(workspace):
    _, results = workspace.run("--config", "config/quickstart.yml", report=True)
    curves = results.groupby(["dataset_name", "solver_name"]).objective_value
    assert len(curves) == 12
    assert (curves.last() < 0.8 * curves.first()).all()
    assert "AmIGO" in next((workspace.folder / "outputs").glob("*_last.html")).read_text("utf-8")
    [example] = re.findall(
        r"```python(.*?)```", (ROOT / "docs/results.md").read_text("utf-8"), re.DOTALL
    )
    names = {}
    exec(example.replace("outputs/quickstart", f"{workspace.folder}/outputs/last"), names)
    assert names["weights"].shape == (1078,)
    assert 0 < names["weights"].min() < names["weights"].max() < 1
    digits = task("digits")
    labels = dict(zip(digits.saved["rows"], digits.problem.inner.data[1], strict=True))
    assert all(labels[row] != load_digits().target[row] for row in names["suspect_rows"])


@pytest.mark.full
def test_all_solvers_run(workspace):
    _, results = workspace.run("-d", QUADRATIC, "-n", 3, env={"BENCHOPT_RAISE_ON_ERROR": "1"})
    assert set(results.solver_name.str.split("[").str[0]) == set(SOLVERS)
    assert (finals(results).objective_oracle_calls > 0).all()


@pytest.mark.full
def test_the_templates_run_once_copied(workspace):
    for template in workspace.folder.glob("*/template_*.py"):
        template.rename(template.with_name(template.name.replace("template_", "my_")))
    _, results = workspace.run("-d", "template", "-s", "*template", "-n", 15)
    curves = results.groupby("solver_name").objective_value
    assert len(curves) == 2
    assert (curves.last() < curves.first()).all()
    assert finals(results).final_results.iloc[0]["inner_var"].keys() == {"bias", "weights"}


@pytest.mark.full
def test_a_grid_survives_bad_values_divergence_and_missing_data(workspace, tmp_path):
    (workspace.folder / "grid.yml").write_text(
        f"""
        objective:
          - Bilevel Optimization: {{max_calls: 1e5, dtype: [float32, float16]}}
        dataset: [ijcnn1, covtype, mnist, libsvm, "simulated[mu_inner=0]", "{QUADRATIC}"]
        solver:
          - SABA: {{step_size: [-1, 1e-3, 100], eval_freq: None}}
        """
    )
    homes = ("LIBSVMDATA_HOME", "SCIKIT_LEARN_DATA", "BENCHOPT_DATA_HOME")
    env = {name: str(tmp_path / name) for name in homes}
    output, results = workspace.run("--config", "grid.yml", env=env, report=True)
    assert dict(finals(results)[["p_solver_step_size", "stop_reason"]].to_numpy()) == {
        0.001: "max_calls",
        100: "diverged",
    }
    for expected in (
        "step_size=-1 is not allowed; it must be a number above 0",
        "mu_inner=0 is not allowed",
        "dtype='float16' is not allowed",
        "csie.ntu.edu.tw",
        "figshare.com",
        "ossci-datasets",
        *env.values(),
    ):
        assert expected in output
    prepare = workspace.command("benchopt", "prepare", ".", "-d", "mnist", env=env)
    assert "ossci-datasets" in prepare.communicate()[0]
    assert prepare.returncode == 1


@pytest.mark.full
def test_the_cache_notices_shared_code_precision_and_data(workspace):
    data, shared = (
        workspace.folder / "rows.txt",
        workspace.folder / "benchmark_utils/estimators/directions.py",
    )
    data.write_text("1 1:1 2:-1\n0 1:-1 2:0.5\n1 1:0.5\n" * 9)
    original = shared.read_text("utf-8")

    def run(dtype="float32"):
        objective = f"Bilevel Optimization[dtype={dtype}]"
        output, results = workspace.run(
            "-d", "libsvm[path=rows.txt]", "-s", "SOBA", "-n", 9, "-o", objective
        )
        last = results.iloc[-1]
        assert last.final_results["outer_var"].dtype == dtype
        return "(cached)" in output, last.objective_value

    _, right = run()
    shared.write_text(original.replace("** -exponent", "* 0"))
    is_cached, broken = run()
    assert not is_cached
    assert broken > right
    shared.write_text(original)
    assert run() == (True, right)
    assert not run("float64")[0]
    data.write_text(data.read_text("utf-8").replace("0.5", "0.7"))
    assert not run()[0]


@posix_only
@pytest.mark.full
def test_an_interrupted_run_resumes(workspace):
    arguments = (
        "-d",
        QUADRATIC,
        "-s",
        "SOBA[step_size=[0.1,0.2,0.3]]",
        "-o",
        "Bilevel Optimization[max_time=1]",
    )
    # A shell's background job ignores Ctrl-C, and so would its children unless it has a handler.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    process = workspace.command("benchopt", "run", ".", "--no-plot", *arguments)
    next(line for line in process.stdout if "step_size=0.2" in line and "%" in line)
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert process.returncode != 0
    output, results = workspace.run(*arguments)
    assert 1 <= output.count("(cached)") < 3
    assert len(finals(results)) == 3


def test_a_run_cut_by_the_default_budget_says_so(workspace):
    stopping = workspace.folder / "benchmark_utils" / "engine" / "budget.py"
    stopping.write_text(stopping.read_text("utf-8").replace("MAX_TIME = 10.0", "MAX_TIME = 0.1"))
    output, results = workspace.run("-d", QUADRATIC, "-s", "SOBA", "-r", 2, "--seed", 5)
    assert "cut by the default max_time=0.1" in output
    assert np.unique(results.query("stop_val == 1").objective_inner_distance).size == 2


@pytest.mark.parametrize(
    "file", sorted((ROOT / "config").glob("*.yml")), ids=lambda file: file.name
)
def test_every_config_names_valid_settings(file):
    config = yaml.safe_load(file.read_text("utf-8"))
    components = [
        *BENCHMARK.check_objective_filters(config["objective"]),
        *BENCHMARK.check_dataset_patterns(config["dataset"]),
        *BENCHMARK.check_solver_patterns(config["solver"]),
    ]
    for instance, is_installed in _list_parametrized_classes(*components):
        assert is_installed
        instance.checked()


@pytest.mark.full
def test_laying_out_runs_does_not_start_jax(workspace):
    """The parent of a parallel run would otherwise take most of a GPU's memory."""
    datasets = ["-dsimulated", "-ddigits[model=[linear,cnn]]", "-dbreast_cancer"]
    workspace.write(
        "parent.py",
        "import atexit, sys, jax._src.xla_bridge as bridge\nfrom benchopt.cli import benchopt\n"
        "atexit.register(lambda: print('started:', bridge.backends_are_initialized()))\n"
        "benchopt(sys.argv[1:])",
    )
    arguments = "parent", "run", ".", "--collect", "-j2", "-sSABA", "-sAID", "-sOptuna", *datasets
    output = workspace.command(*arguments).communicate()[0]
    assert output.count("not run yet") == 16
    assert "started: False" in output
    assert "Traceback" not in output


@pytest.mark.full
def test_plain_solvers_of_every_strategy_stop_by_the_one_rule(workspace):
    for name, attribute in {
        "restarted": "sampling_strategy = 'iteration'",
        "once": "sampling_strategy = 'run_once'",
        "own": "sampling_strategy, stopping_criterion = 'iteration', NoCriterion()",
    }.items():
        (workspace.folder / "solvers" / f"{name}.py").write_text(
            f"""
from benchopt import BaseSolver
from benchopt.stopping_criterion import NoCriterion
class Solver(BaseSolver):
    name = "plain {name}"
    {attribute}
    def set_objective(self, problem): self.start = problem.inner_var0, problem.outer_var0
    def run(self, count): self.calls = 100 * count
    def get_result(self):
        return dict(inner_var=self.start[0], outer_var=self.start[1], oracle_calls=self.calls)
"""
        )
    output, results = workspace.run("-d", QUADRATIC, "-s", "plain*", "-o", "*[max_calls=1000]")
    assert finals(results)[["solver_name", "stop_reason"]].to_numpy().tolist() == [
        ["plain once", "run_once"],
        ["plain restarted", "max_calls"],
    ]
    assert "remove the solver's stopping_criterion" in output
