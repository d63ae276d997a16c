"""The layers stay apart."""

import ast
import re
import subprocess
import sys
import tomllib
from collections import Counter
from pathlib import Path

import benchopt
from helpers import BENCHMARK, ROOT, SOLVERS, text_of

from benchmark_utils.bridge import internals

CORE = ("problems", "tasks", "engine", "estimators")
SOURCES = [
    ROOT / "objective.py",
    *(internals.file_of(solver) for solver in SOLVERS.values()),
    *(
        f
        for top in ("benchmark_utils", "bilevel_bench", "benchmarks")
        for f in ROOT.glob(f"{top}/**/*.py")
    ),
    *(f for top in ("datasets", "plots") for f in ROOT.glob(f"{top}/*.py")),
]
INTERNALS = ROOT / "benchmark_utils" / "bridge" / "internals.py"
# What benchopt documents, and the two functions that read and write its result files.
PUBLIC = {"benchopt", "benchopt.config", "benchopt.stopping_criterion", "benchopt.results"}
HOOKS = {"_get_state", "_get_data", "_set_objective", "_set_dataset"}


def nodes(file):
    return ast.walk(ast.parse(file.read_bytes()))


def imports(file):
    for node in nodes(file):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module
            yield from (f"{node.module}:{alias.name}" for alias in node.names)


def test_the_core_does_not_import_benchopt():
    files = [file for part in CORE for file in ROOT.glob(f"benchmark_utils/{part}/**/*.py")]
    modules = [".".join(file.relative_to(ROOT).with_suffix("").parts) for file in files]
    code = f"import sys; sys.modules['benchopt'] = None; import {', '.join(modules)}"
    result = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    # An import inside a function would pass the above.
    allowed = re.compile(rf"benchmark_utils[.:]({'|'.join(CORE)}|parameters|devices)\b")
    for file in files:
        outside = [
            name
            for name in imports(file)
            if re.match(r"bench(opt|mark_utils[.:])|bilevel_bench", name)
        ]
        assert [name for name in outside if not allowed.match(name)] == [], file


def identifiers(file):
    for node in nodes(file):
        for field in ("attr", "id", "name", "value"):
            if isinstance(name := getattr(node, field, None), str):
                yield name


def defined_in(file):
    """A file may give a name of its own the same spelling as one of benchopt's."""
    for node in nodes(file):
        if isinstance(node, ast.FunctionDef):
            yield node.name
        elif isinstance(getattr(node, "ctx", None), ast.Store):
            owner = getattr(node, "value", None)
            if owner is None or getattr(owner, "id", None) == "self":
                yield getattr(node, "id", None) or getattr(node, "attr", None)


def test_private_names_of_benchopt_are_in_one_module():
    package = Path(benchopt.__file__).parent
    files = [*package.glob("*.py"), *package.glob("utils/*.py"), *package.glob("cli/*.py")]
    private = {
        name for file in files for name in identifiers(file) if re.fullmatch(r"_[a-zA-Z]\w*", name)
    }
    assert {"_parameters", "_module_filename", "_Callback"} <= private
    for file in set(SOURCES) - {INTERNALS}:
        modules = {name for name in imports(file) if re.fullmatch(r"benchopt[\w.]*", name)}
        assert modules <= PUBLIC, file
        assert set(identifiers(file)) & private <= set(defined_in(file)) - HOOKS, file


def test_each_class_name_means_one_thing():
    shared = [file for file in SOURCES if file.parent.name not in ("solvers", "datasets", "plots")]
    names = Counter(n.name for file in shared for n in nodes(file) if isinstance(n, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_the_objective_requires_what_the_package_does():
    dependencies = tomllib.loads(text_of("pyproject.toml"))["project"]["dependencies"]
    requirements = BENCHMARK.get_benchmark_objective().requirements
    assert requirements == [f"pip::{one}" for one in dependencies]
