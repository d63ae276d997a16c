"""Loads the shipped components, and runs them."""

import os
import re
import tempfile
from functools import cache
from pathlib import Path

import jax
import numpy as np
import pytest
from benchopt.benchmark import Benchmark
from benchopt.cli import benchopt
from benchopt.results import read_results

from benchmark_utils.bridge import components
from benchmark_utils.engine import solving
from benchmark_utils.engine.budget import Budget
from benchmark_utils.engine.run import Conditions, Run

ROOT = Path(__file__).parents[1]
BENCHMARK = Benchmark(ROOT, seed=0)


def text_of(path):
    return (ROOT / path).read_text("utf-8")


def documented(kind, page, row):
    """Those in a table of the docs. A user's own files in the folder are not these tests' job."""
    names = set(re.findall(row, text_of(f"docs/{page}"), re.MULTILINE))
    files = components.files_by_name(kind)
    return {name: components.load_class(files[name], kind) for name in files if name in names}


SOLVERS = documented("Solver", "solvers.md", r"^\| ([\w-]+) \|")
DATASETS = documented("Dataset", "problems.md", r"^\| `(\w+)` \|")
ENGINE_SOLVERS = [name for name, solver in SOLVERS.items() if solving.uses_engine(solver)]
# One per family, chosen for the parts of the engine that it uses.
REPRESENTATIVES = ("S-TFBO", "SABA", "SUSTAIN", "ITD", "PZOBO")
# No batch size in use divides these numbers of samples.
SMALL = {"n_samples_inner": 101, "n_samples_outer": 75, "dim_inner": 7, "dim_outer": 3}
QUADRATIC = f"simulated[{','.join(f'{name}={size}' for name, size in SMALL.items())}]"
STEPS = {"step_size": 0.1, "step_size_outer": 0.5}
posix_only = pytest.mark.skipif(os.name == "nt", reason="it needs signals or shell scripts")


def costly(names, always=REPRESENTATIVES):
    """Parameters for a test that compiles much: without `--full`, it runs for `always` alone."""
    return [pytest.param(name, marks=() if name in always else pytest.mark.full) for name in names]


def in_full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


def solver(name, **parameters):
    """With numbers in place of the automatic steps, unless they are asked for."""
    defaults = SOLVERS[name].defaults()
    steps = {key: step for key, step in STEPS.items() if defaults.get(key) == "auto"}
    return SOLVERS[name].get_instance(**steps | parameters)


@cache
def task(name, **parameters):
    return components.task_of(DATASETS[name].get_instance(**parameters))


def start(instance, task, dtype="float64", seed=0, **options):
    """A run of a solver instance, whose draws come from this very seed, with no budget."""
    plan = components.seeded(instance, task).engine_plan()
    return Run(plan._replace(seed=(seed, plan.seed[1])), Conditions(task, dtype=dtype), **options)


def solve(instance, task, dtype="float32", repetition=0, **limits):
    conditions = Conditions(task, Budget.of(**limits), dtype)
    return solving.solve(components.seeded(instance, task, 0, repetition), conditions)


def benchopt_run(*arguments):
    """`benchopt run` in this process, where it shares the compiled code. Returns its results."""
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "results.parquet")
        options = "--no-plot", "--no-cache", "--output", output
        benchopt(list(map(str, ("run", ROOT, *arguments, *options))), standalone_mode=False)
        return read_results(output)


def flat(tree):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)])


def iterates(run):
    """Of a run or a result, as one vector."""
    return flat((run.z, run.x))
