"""What this project assumes of benchopt, through benchopt's own commands."""

import json
import re
import shutil
import subprocess
import sys
import tarfile

import pytest
from benchopt.cli import benchopt
from helpers import BENCHMARK, QUADRATIC, ROOT, SMALL, benchopt_run, task, text_of

import bilevel_bench as bb
from benchmark_utils.bridge import fingerprint
from benchmark_utils.tuning.config import read_config, solvers

CHILD = """
from benchmark_utils.stochastic_jax_solver import load_solver

class Solver(load_solver({parent!r})):
    parameters = {{"step_size": [0.2]}}
"""


def command(*arguments):
    benchopt(list(map(str, arguments)), standalone_mode=False)


def test_a_seed_and_a_repetition_mean_what_they_do_to_benchopt():
    results = benchopt_run("-s", "SOBA", "-d", QUADRATIC, "-n", 4, "-r", 2, "--seed", 7)
    finals = results.dropna(subset="stop_reason").objective_value.tolist()
    small = task("simulated", **SMALL)
    found = [bb.solve(small, "SOBA", max_iterations=5, seed=7, repetition=r).value for r in (0, 1)]
    assert found == finals
    assert finals[0] != finals[1]


def test_a_result_file_names_the_backend_and_the_family():
    results = benchopt_run("-s", "SOBA", "-s", "Optuna", "-d", QUADRATIC, "-n", 1)
    last = results.dropna(subset="stop_reason").fillna({"backend": "none"})
    assert last[["backend", "family"]].to_numpy().tolist() == [
        ["one_kernel", "Single loop"],
        ["none", "Hessian-free"],
    ]


def test_prepare_fetches_again_what_was_deleted(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCHOPT_CACHE", str(tmp_path / "cache"))
    (file := tmp_path / "fetching.py").write_text(
        f"""
from pathlib import Path
from benchmark_utils.bilevel_dataset import BilevelDataset
from benchmark_utils.checks.known_problem import known_task

class Dataset(BilevelDataset):
    name = "fetching"
    def get_task(self, rng):
        Path({str(tmp_path / "download")!r}).touch()
        return known_task()
""",
        "utf-8",
    )
    for _ in range(2):
        command("prepare", ROOT, "-d", file)
        assert (tmp_path / "download").exists()
        (tmp_path / "download").unlink()


def page_data(page):
    """The kind of plot that a page opens with, and the kinds that it has data for."""
    text = page.read_text("utf-8")
    first = re.search(r'id="plot_kind".*?<option value="(\w+)"', text, re.DOTALL)[1]
    plots = json.JSONDecoder().raw_decode(text.split("window._plots = ")[1])[0]
    return first, [kind for kind in plots if plots[kind]]


@pytest.mark.full
def test_an_archive_runs_and_its_results_make_a_page_on_their_own(workspace, tmp_path):
    assert workspace.command("benchopt", "archive", workspace.folder).wait() == 0
    with tarfile.open(workspace.folder / "bilevel-bench.tar.gz") as archive:
        archive.extractall(tmp_path / "unpacked", filter="data")
    workspace.folder = tmp_path / "unpacked" / workspace.folder.name
    workspace.run("-d", QUADRATIC, "-s", "SOBA", "-n", 3, report=True)
    first, kinds = page_data(next(workspace.folder.glob("outputs/*_last.html")))
    assert (first, kinds) == ("convergence", ["convergence", "leaderboard"])

    # `benchopt publish` uploads the result file and this, and the site is built from those alone.
    published = tmp_path / "site" / "bilevel-bench"
    (published / "outputs").mkdir(parents=True)
    shutil.copy(workspace.folder / "outputs" / "last.parquet", published / "outputs")
    meta = {"pretty_name": BENCHMARK.pretty_name, "url": BENCHMARK.url}
    (published / "benchmark_meta.json").write_text(json.dumps(meta), "utf-8")
    workspace.folder = published.parent
    build = workspace.command("benchopt", "generate-results", "--root", ".", "--no-display")
    assert "Traceback" not in build.communicate()[0]
    first, kinds = page_data(next(published.parent.glob("html/*_last.html")))
    assert (first, kinds) == ("objective_curve", ["objective_curve", "table"])


def test_the_documented_slurm_run_fits_a_default_job_array():
    [config] = re.findall(
        r"benchopt run \. --config (\S+) --par\S+ \S+slurm", text_of("docs/tuning.md")
    )
    grid = read_config(ROOT / config)
    assert (
        0 < grid.n_repetitions * sum(len(one.settings) for one in solvers(grid, BENCHMARK)) <= 1000
    )


@pytest.mark.parametrize(
    "parent", ["solvers/template_stochastic_solver.py", "solvers/template_solver.py"]
)
def test_an_edit_of_a_parent_solver_reaches_its_child(parent, tmp_path):
    (base := tmp_path / f"base_{len(parent)}.py").write_text(text_of(parent), "utf-8")
    (child := tmp_path / f"child_{len(parent)}.py").write_text(
        CHILD.format(parent=str(base)), "utf-8"
    )

    def key_and_value():
        value = bb.solve(task("simulated", **SMALL), child, max_iterations=3).value
        return fingerprint.of_source(bb.load_solver(child)), value

    before = key_and_value()
    assert key_and_value() == before
    edited = re.sub(r"-(hp\.)?step_size", r"-0.5 * \1step_size", text_of(parent))
    base.write_text(edited, "utf-8")
    after = key_and_value()
    assert after[0] != before[0]
    assert after[1] != before[1]


OTHER = {
    "benchmark_utils/__init__.py": "",
    "benchmark_utils/stochastic_jax_solver.py": "OWNER = 'the other'",
    "benchmark_utils/parameters.py": "OWNER = 'the other'",
    "objective.py": """
from benchopt import BaseObjective
from benchmark_utils.parameters import OWNER
from benchmark_utils.stochastic_jax_solver import OWNER
class Objective(BaseObjective):
    name = OWNER
""",
}


@pytest.mark.parametrize("other_first", [False, True])
@pytest.mark.full
def test_another_benchmark_keeps_its_own_shared_code(other_first, tmp_path):
    for name, text in OTHER.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, "utf-8")
    script = f"""
from benchopt.benchmark import Benchmark, get_running_benchmark
if {other_first}:
    Benchmark(".")
import bilevel_bench as bb
task, soba = bb.load_task("simulated"), bb.load_solver("SOBA")
if not {other_first}:
    from benchmark_utils.stochastic_jax_solver import StochasticJaxSolver
    assert StochasticJaxSolver is bb.StochasticJaxSolver
    Benchmark(".")
assert bb.solve(bb.load_task("simulated"), "MA-SOBA", max_iterations=3).value > 0
assert isinstance(task, bb.Task) and issubclass(bb.load_solver("SABA"), bb.StochasticJaxSolver)
from benchmark_utils.stochastic_jax_solver import OWNER
print(get_running_benchmark().get_benchmark_objective().name, OWNER)
"""
    # In the other benchmark's folder, but without it on the path, as for an installed script.
    command = [sys.executable, "-P", "-c", script]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout == "the other the other\n", result.stderr


def test_tune_refuses_a_folder_whose_code_it_would_not_run(workspace):
    workspace.write("benchmark_utils/__init__.py", "")
    code, text = workspace.bilevel_bench("tune", "config/quickstart.yml")
    assert (code, "working copy of this release" in text) == (1, True)
