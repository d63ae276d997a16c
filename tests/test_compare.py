"""`bilevel-bench compare` and `bb.compare`, as users run them."""

import os
import shutil
import time

import numpy as np
import pandas as pd
import pytest
from benchopt.results import read_results
from click.testing import CliRunner
from conftest import Workspace
from helpers import QUADRATIC, ROOT, SMALL, posix_only, task

import bilevel_bench as bb
from bilevel_bench.cli import main

BRIEF = "--max-calls", "1e5", "--effort", 6, "--final-seeds", 2
COMMAND = "compare", "-d", QUADRATIC, *BRIEF
TWO = *COMMAND, "-s", "SOBA", "-s", "SABA[step_size=[0.03,0.1],outer_optimizer=sgd]"


def only(folder, pattern):
    [file] = folder.glob(pattern)
    return file


def compared(workspace, *arguments, env=()):
    code, text = workspace.bilevel_bench(*arguments, env=env)
    assert code == 0, text
    return workspace.folder / "comparison"


def numbers(folder):
    """All that does not depend on the machine."""
    results = read_results(only(folder, "*.parquet"))
    columns = ["solver_name", "idx_rep", "stop_val", "objective_value", "objective_oracle_calls"]
    return results[columns].to_csv(), only(folder, "*_best_params.csv").read_text("utf-8")


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("compared"))
    compared(workspace, *TWO)
    return workspace


def test_it_tunes_runs_on_new_seeds_and_reports(done):
    folder = done.folder / "comparison"
    table, record = (pd.read_csv(only(folder, f"*_{end}.csv")) for end in ("table", "best_params"))
    assert sorted(table.solver) == ["SABA", "SOBA", "SOBA + Adam"]
    assert (table.tuned.all(), set(table.seeds), table["rank"].notna().all()) == (True, {2}, True)
    results = read_results(only(folder, "*.parquet"))
    assert (set(results.base_seed), results.objective_oracle_calls.max() <= 1e5) == ({1}, True)
    assert (table.value < results.objective_value.iloc[0] / 20).all()
    assert record.query("status == 'best'")["values"].str.split().str.len().tolist() == [3, 3, 3]
    assert set(record.query("solver == 'SOBA'").effort) == {6}
    assert 2 * 4 < record.query("solver == 'SOBA'").full_runs.sum() < 2 * 30
    assert "not tuned" not in (folder / "index.html").read_text("utf-8").lower()


def test_benchopt_replays_the_winners_and_marks_the_others(done, tmp_path):
    folder = done.folder / "comparison"
    stored = read_results(only(folder, "*.parquet"))
    _, replay = done.run("--config", only(folder, "*_best_params.yml"))
    assert set(stored.columns) - {"run_date"} <= set(replay.columns)
    same = [name for name in stored if "time" not in name and name != "final_results"]
    same = [name for name in same if name not in ("run_date", "benchmark-git-tag")]
    order = ["solver_name", "idx_rep", "stop_val"]
    one, other = (rows.sort_values(order)[same].reset_index(drop=True) for rows in (stored, replay))
    pd.testing.assert_frame_equal(one, other, check_dtype=False, check_exact=True)

    done.run("-d", QUADRATIC, "-s", "MA-SOBA", "-o", "*[max_calls=1e5]")
    report = bb.read_results(only(folder, "*.parquet"), done.folder / "outputs" / "last.parquet")
    assert report.table.query("not tuned").solver.tolist() == ["MA-SOBA"]
    assert any("Not tuned" in note and "MA-SOBA" in note for note in report.notes)


@pytest.mark.full
def test_it_resumes_after_a_kill(done, workspace):
    process, cache = workspace.command("bilevel_bench", *TWO), workspace.folder / "__cache__"
    while len(list(cache.glob("tuning/*"))) < 12:
        assert process.poll() is None, process.communicate()[0]
        time.sleep(0.002)
    process.kill()
    process.communicate()
    kept = {file: file.stat().st_mtime_ns for file in cache.glob("tuning/*")}
    assert numbers(compared(workspace, *TWO)) == numbers(done.folder / "comparison")
    assert kept == {file: file.stat().st_mtime_ns for file in kept}


@pytest.mark.full
def test_dask(done, workspace):
    folder = compared(workspace, *TWO, "--parallel-config", "config/parallel/dask.yml")
    assert numbers(folder) == numbers(done.folder / "comparison")


@pytest.mark.full
@posix_only
def test_slurm(workspace):
    environment = {"PATH": f"{ROOT / 'tests' / 'fake_slurm'}{os.pathsep}{os.environ['PATH']}"}
    one = *COMMAND, "-s", "SOBA[step_size=[0.1,1]]", "--no-adam", "--no-cache"
    here = numbers(compared(workspace, *one))
    slurm = "--parallel-config", "config/parallel/slurm.yml"
    assert numbers(compared(workspace, *one, *slurm, env=environment)) == here
    assert list((workspace.folder / "benchopt_run").glob("*.sh"))


def test_failures_are_listed_stored_baselines_join_and_nothing_is_lost(done, workspace):
    earlier = done.folder / "comparison"
    shutil.copy(only(earlier, "*.parquet"), workspace.folder / "results" / "small.parquet")
    shutil.copytree(earlier, workspace.folder / "comparison")
    template = (ROOT / "solvers" / "template_stochastic_solver.py").read_text("utf-8")
    named = {name: template.replace("Stochastic template", name) for name in ("Mine", "Raises")}
    workspace.write("mine.py", named["Mine"])
    workspace.write("raises.py", named["Raises"].replace("hp.step_size", "1 / 0"))
    skip = "\n    def skip(self, problem):\n        return True, 'z is <b>long</b>'\n"
    workspace.write("skips.py", template.replace("Stochastic template", "Skips") + skip)
    workspace.write("absent.py", "import absent_module\nclass Solver:\n    name = 'Absent'\n")
    files = [f"-s{name}.py" for name in ("raises", "skips", "absent", "mine")]
    code, text = workspace.bilevel_bench(*COMMAND, "--no-adam", *files)
    assert code == 1, text

    folder = workspace.folder / "comparison"
    table = pd.read_csv(only(folder, "*_table.csv"))
    assert sorted(table.solver) == ["Mine", "SABA", "SOBA", "SOBA + Adam"]
    page = (folder / "index.html").read_text("utf-8")
    assert "Raises failed: ZeroDivisionError" in page
    assert "Skips skipped: z is &lt;b&gt;long" in page
    assert "Absent failed: it cannot be imported" in page
    assert numbers(folder / "earlier" / "1") == numbers(earlier)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-s", "SOBBA"], "Did you mean SOBA"),
        (["-s", "SOBA[step=1]"], "Did you mean"),
        (["-s", "SOBA[step_size=-1]"], "step_size=-1 is not allowed"),
        (["-s", "SOBA", "-s", "SOBA[batch_size=8]"], "SOBA is given twice"),
        (["-d", "simulatd"], "Did you mean simulated"),
        (["--max-calls", "many"], "max_calls='many' is not allowed"),
        (["--vary", "outer_optimizer"], "cannot vary"),
    ],
    ids=range(7),
)
def test_bad_input_is_named_before_anything_is_written(tmp_path, arguments, message):
    command = ["compare", "-d", QUADRATIC, "--output", str(tmp_path / "out"), *arguments]
    result = CliRunner().invoke(main, command)
    assert (result.exit_code, message in result.output) == (1, True), result.output
    assert not list(tmp_path.iterdir())


def test_a_folder_with_other_files_is_refused_before_any_work(tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    result = CliRunner().invoke(main, ["compare", "-d", "covtype", "--output", str(tmp_path)])
    assert (result.exit_code, "holds other files" in result.output) == (1, True)
    assert "Comparing" not in result.output
    assert [file.name for file in tmp_path.iterdir()] == ["thesis.tex"]


def test_python_gives_the_commands_numbers_and_takes_a_class(done):
    class Still(bb.load_solver("SOBA")):
        def step(self, point, t, inner, outer, hp):
            raise NotImplementedError("not yet")

    small = task("simulated", **SMALL)
    options = {"max_calls": 1e5, "effort": 6, "final_seeds": 2, "adam": False, "cache": False}
    comparison = bb.compare(small, ["SOBA", Still], **options)
    expected = pd.read_csv(only(done.folder / "comparison", "*_table.csv")).set_index("solver")
    assert comparison.table.value.tolist() == pytest.approx([expected.value["SOBA"]], rel=1e-12)
    assert "not yet" in comparison.left_out["Still"]
    setting = comparison.settings["SOBA"]
    values = [
        bb.solve(small, "SOBA", **setting, max_calls=1e5, seed=1, repetition=one).value
        for one in range(2)
    ]
    assert np.median(values) == pytest.approx(expected.value["SOBA"], rel=1e-12)
