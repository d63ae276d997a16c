import tomllib

from click.testing import CliRunner
from helpers import ROOT

from bilevel_bench.cli import main
from bilevel_bench.working_copy import CONTENTS


def test_init_adds_what_is_missing_and_overwrites_nothing(tmp_path):
    assert CliRunner().invoke(main, ["init", str(tmp_path)]).exit_code == 0
    edited, removed, linked = (
        tmp_path / "solvers" / f"{name}.py" for name in ("soba", "saba", "srba")
    )
    edited.write_text("mine")
    removed.unlink()
    linked.unlink()
    linked.symlink_to(tmp_path / "elsewhere")
    output = CliRunner().invoke(main, ["init", str(tmp_path)]).output
    assert edited.read_text("utf-8") == "mine"
    assert removed.read_bytes() == (ROOT / "solvers" / "saba.py").read_bytes()
    assert not (tmp_path / "elsewhere").exists()
    assert "Wrote 1 files" in output
    assert str(edited) in output


def test_init_names_a_file_in_the_way(tmp_path):
    (tmp_path / "solvers").write_text("mine")
    result = CliRunner().invoke(main, ["init", str(tmp_path)])
    assert result.exit_code == 1
    assert str(tmp_path / "solvers") in result.output


def test_the_wheel_holds_all_that_init_copies():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    packed = project["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"]
    assert packed == {entry: f"bilevel_bench/benchmark/{entry}" for entry in CONTENTS}
