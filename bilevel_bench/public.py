"""The names of `import bilevel_bench as bb`."""

from benchmark_utils.engine import axes, control, tree
from benchmark_utils.engine.outer_optimizer import outer_step
from benchmark_utils.engine.recording import Result
from benchmark_utils.engine.run import Run
from benchmark_utils.parameters import InputError
from benchmark_utils.problems.problem import FiniteSum, Problem, with_constants
from benchmark_utils.problems.recipe import Recipe
from benchmark_utils.problems.task import Task
from benchmark_utils.stochastic_jax_solver import StochasticJaxSolver
from bilevel_bench.arrays import from_arrays
from bilevel_bench.comparing import ComparedSolvers, compare
from bilevel_bench.reports import Report, read_results
from bilevel_bench.running import load_solver, load_task, solve, start
from bilevel_bench.tuning import Tuning, tune

__all__ = [
    "ComparedSolvers",
    "FiniteSum",
    "InputError",
    "Problem",
    "Recipe",
    "Report",
    "Result",
    "Run",
    "StochasticJaxSolver",
    "Task",
    "Tuning",
    "axes",
    "compare",
    "control",
    "from_arrays",
    "load_solver",
    "load_task",
    "outer_step",
    "read_results",
    "solve",
    "start",
    "tree",
    "tune",
    "with_constants",
]
