import re

import pytest
from click.testing import CliRunner
from helpers import ROOT, SOLVERS, text_of

from bilevel_bench.cli import main

COMMON = {"step_size=auto", "outer_ratio=None", "batch_size=64", "outer_optimizer=sgd"}
COMMON |= {"eval_freq=None", "random_state=1"}


@pytest.mark.parametrize("name", SOLVERS)
def test_the_solver_table_has_the_true_defaults(name):
    [row] = re.findall(
        rf"^\| {name} \|.*", (ROOT / "docs" / "solvers.md").read_text("utf-8"), re.MULTILINE
    )
    defaults = {f"{k}={','.join(map(str, v))}" for k, v in SOLVERS[name].parameters.items()}
    assert set(re.findall(r"`(\w+=\S+?)`", row)) == defaults - COMMON


@pytest.mark.parametrize("page", sorted((ROOT / "docs").glob("*.md")), ids=lambda page: page.name)
def test_links_lead_to_headings(page):
    assert page.name in (ROOT / "README.rst").read_text("utf-8")
    for file, anchor in re.findall(r"\]\((\w+\.md)?(?:#([\w-]+))?\)", page.read_text("utf-8")):
        headings = re.findall(
            r"^#+ (.*)", page.with_name(file or page.name).read_text("utf-8"), re.MULTILINE
        )
        assert not anchor or anchor in [
            re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings
        ]


def test_the_solver_that_builds_on_another_passes_its_checks(tmp_path):
    page = text_of("docs/add_a_solver.md").partition("## Build on another solver")[2]
    (file := tmp_path / "annealed.py").write_text(
        re.findall(r"```python(.*?)```", page, re.DOTALL)[0], "utf-8"
    )
    result = CliRunner().invoke(main, ["check", str(file)], catch_exceptions=False)
    assert (result.exit_code, result.output.count("  ok ")) == (0, 8), result.output
