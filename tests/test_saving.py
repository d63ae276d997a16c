"""A full disk, a kill or a tuning of one solver loses nothing that was there."""

import errno
from pathlib import Path

import pandas as pd
import pytest
import yaml
from click.testing import CliRunner
from helpers import QUADRATIC, ROOT
from toy_results import falling, run

from benchmark_utils.tuning import tuner
from bilevel_bench.cli import main


def command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture
def full_disk(monkeypatch):
    """After that many files, a write stops half-way, with an error or with Ctrl-C."""

    def fill(n_files, error=None):
        left, write = iter(range(n_files)), Path.write_bytes

        def write_bytes(path, data):
            if next(left, None) is None:
                write(path, data[: len(data) // 2])
                raise error or OSError(errno.ENOSPC, "No space left on device")
            write(path, data)

        monkeypatch.setattr(Path, "write_bytes", write_bytes)
        return monkeypatch.undo

    return fill


@pytest.fixture
def tune(tmp_path):
    def call(*arguments, calls=2000):
        grid = {"objective": f"*[max_calls={calls}]", "dataset": QUADRATIC}
        grid["solver"] = [f"{name}[step_size=[0.01,0.1]]" for name in ("SOBA", "SABA")]
        (tmp_path / "grid.yml").write_text(yaml.safe_dump(grid), "utf-8")
        output = "--output", tmp_path / "out" / "best.yml"
        return command("tune", tmp_path / "grid.yml", "--no-cache", *output, *arguments)

    return call


@pytest.mark.parametrize("n_files", [0, 1])
def test_a_tuning_replaces_both_files_or_neither(n_files, tune, tmp_path, full_disk):
    assert tune().exit_code == 0
    before = contents(tmp_path / "out")
    full_disk(n_files)
    assert "No space left" in tune("--overwrite", calls=4000).output
    assert contents(tmp_path / "out") == before


@pytest.mark.parametrize(("n_files", "error"), [(0, KeyboardInterrupt), (3, None)])
def test_a_report_is_replaced_whole_or_not_at_all(n_files, error, tmp_path, full_disk):
    arguments = "report", tmp_path / "results.parquet", "--output", tmp_path / "report"
    run("A", falling(0.1)).to_parquet(arguments[1])
    assert command(*arguments).exit_code == 0
    before = contents(tmp_path / "report")
    run("B", falling(0.2)).to_parquet(arguments[1])
    full_disk(n_files, error)
    assert command(*arguments).exit_code == 1
    assert contents(tmp_path / "report") == before


@pytest.mark.parametrize("n_files", [0, 30])
def test_init_can_be_run_again_after_a_full_disk(n_files, tmp_path, full_disk):
    make_room = full_disk(n_files)
    assert "No space left" in command("init", tmp_path).output
    make_room()
    assert "differ" not in command("init", tmp_path).output
    copies = contents(tmp_path)
    assert copies == {file: (ROOT / file.relative_to(tmp_path)).read_bytes() for file in copies}


@pytest.mark.parametrize(
    ("grid", "entries"),
    [
        ("SOBA[step_size=[0.2]]", [("SABA", None), ("SOBA", None)]),
        (
            "SOBA[step_size=[0.2],outer_optimizer=adam]",
            [("SOBA", None), ("SABA", None), ("SOBA", "adam")],
        ),
    ],
)
def test_tuning_one_solver_keeps_the_others(grid, entries, tune, tmp_path):
    best, record = tmp_path / "out" / "best.yml", tmp_path / "out" / "best.csv"
    tune()
    before = pd.read_csv(record)
    assert "Keeping the settings of" in tune("-s", grid, "--overwrite").output
    solvers = [next(iter(one.items())) for one in yaml.safe_load(best.read_bytes())["solver"]]
    assert [(name, setting.get("outer_optimizer")) for name, setting in solvers] == entries
    assert solvers[-1][1]["step_size"] == 0.2
    kept = before[before.solver.isin([name for name, _ in entries[:-1]])].reset_index(drop=True)
    pd.testing.assert_frame_equal(pd.read_csv(record)[:-1], kept)

    files = contents(tmp_path / "out")
    assert "for another problem or budget" in tune("-s", grid, "--overwrite", calls=4000).output
    assert contents(tmp_path / "out") == files


def test_a_solver_is_known_again_however_it_is_spelt(tune, tmp_path):
    for name in (
        ROOT / "solvers" / "soba.py",
        ROOT / "config" / ".." / "solvers" / "soba.py",
        "soba",
    ):
        assert tune("-s", f"{name}[step_size=0.2]", "--overwrite").exit_code == 0
        assert len(yaml.safe_load((tmp_path / "out" / "best.yml").read_bytes())["solver"]) == 1


def test_adam_is_tuned_apart_from_the_papers_method(tune, tmp_path):
    output = tune("-s", "SOBA[step_size=[0.01,0.1],outer_optimizer=[sgd,adam]]").output
    assert "SOBA: value" in output
    assert "SOBA + Adam: value" in output
    assert (pd.read_csv(tmp_path / "out" / "best.csv").status == "best").sum() == 2


@pytest.mark.parametrize("options", [("--extend", 2), ("--extend", 4, "--exhaustive")])
def test_the_bar_of_a_tuning_that_extends_is_not_full_early(options, tune, monkeypatch):
    shown, show = [], tuner.Progress._show

    def watched(progress, spent):
        show(progress, spent)
        shown.append((progress.bar.n, progress.bar.n / progress.bar.total))

    monkeypatch.setattr(tuner.Progress, "_show", watched)
    grid = "SOBA[step_size=[1e-6,3e-6,1e-5],outer_ratio=[1,3,10]]"
    assert tune("-s", grid, *options).exit_code == 0
    work = shown[-1][0]
    assert shown[-1][1] == 1
    assert max(abs(part - done / work) for done, part in shown) < 0.4
    assert max(part for done, part in shown if done < work) < 0.9
