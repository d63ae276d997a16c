"""Load a task, and run a solver on it."""

from typing import Any

import jax

from benchmark_utils.bridge import components
from benchmark_utils.bridge.components import Reference
from benchmark_utils.bridge.objective import BilevelObjective
from benchmark_utils.engine import solving
from benchmark_utils.engine.budget import DEFAULT_MAX_TIME, Budget
from benchmark_utils.engine.program import forget_programs
from benchmark_utils.engine.recording import Result
from benchmark_utils.engine.run import Conditions, Run
from benchmark_utils.parameters import NONE, POSITIVE, InputError, convert, integer
from benchmark_utils.problems.digests import trace_digest
from benchmark_utils.problems.task import Task
from bilevel_bench.importing import own_modules

RULES = BilevelObjective.rules | {
    "max_time": POSITIVE | NONE,
    "max_iterations": integer(1) | NONE,
    "seed": integer(0, 2**53),
    "repetition": integer(0),
}

# By the functions and shapes of a task: what its losses computed when it was last used.
_loss_digests: dict[Any, str] = {}


def load_task(dataset: Reference, /, **parameters: Any) -> Task:
    """The task of a dataset, given by its name, its file or its class.

    >>> bb.load_task("digits", ratio=0.3)
    <Task digits[model=linear,...ratio=0.3,...]: z has 640 entries and x has 1,078; g has ...>
    """
    with own_modules():
        component, named = components.resolve(dataset, "Dataset")
        instance = components.create(component, named | parameters)
        instance.is_fixed = False  # The caller may edit the arrays, so they are not shared.
        return components.task_of(instance)


def load_solver(solver: Reference) -> Any:
    """The class of a solver, given by its name or its file, to subclass.

    >>> class Patient(bb.load_solver("SABA")):
    ...     parameters = {"step_size": [0.01]}
    >>> Patient.name, Patient.family, Patient.parameters["batch_size"]
    ('Patient', 'Variance reduction', [64])
    """
    with own_modules():
        return components.load_solver(solver)


def solve(
    task: Task,
    solver: Reference,
    /,
    *,
    max_calls: float | None = None,
    max_time: float | None = None,
    max_iterations: int | None = None,
    seed: int = 0,
    repetition: int = 0,
    dtype: str = "float32",
    exact: bool = False,
    progress: bool = True,
    **parameters: Any,
) -> Result:
    """Run a solver, given by its name, its file or its class, to the end of a budget.

    max_calls, max_time, max_iterations: the run ends at the first of those that are given.
        Without any, it gets 10 seconds.
    seed, repetition: the run is that repetition of `benchopt run --seed`.
    dtype: "float32" or "float64", whatever JAX's own setting is.
    exact: give every point its value, and its gradient, on a large task too.
    progress: show a bar if the run takes more than two seconds.
    parameters: the solver's.

    >>> task = bb.load_task("simulated")
    >>> result = bb.solve(task, "SABA", step_size=0.1, max_iterations=5000, dtype="float64")
    >>> result.value < 1e-15, result.x.shape, result.stop_reason
    (True, (100,), 'max_iterations')
    >>> result.curve[["iterations", "oracle_calls"]].head(3)
       iterations  oracle_calls
    0           0             0
    1           1           256
    2           2           512
    """
    budget = budget_of(max_calls, max_time, max_iterations, DEFAULT_MAX_TIME)
    with own_modules():
        conditions = conditions_of(task, budget, dtype, exact)
        instance = _seeded_solver(solver, parameters, task, seed, repetition)
        return solving.solve(instance, conditions, retrace=True, progress=progress)


def start(
    task: Task,
    solver: Reference,
    /,
    *,
    eager: bool = False,
    max_calls: float | None = None,
    max_time: float | None = None,
    max_iterations: int | None = None,
    seed: int = 0,
    repetition: int = 0,
    dtype: str = "float32",
    exact: bool = False,
    progress: bool = True,
    **parameters: Any,
) -> Run:
    """A run before its first iteration, to step and look into. The arguments are `solve`'s.

    eager: do not compile, so that `print`, a debugger and Python's `if` see real numbers.
    Without a budget, the run has no limit.

    >>> run = bb.start(bb.load_task("breast_cancer"), "SOBA", eager=True)
    >>> run.step(3)
    <Run of SOBA after 3 iterations, ... oracle calls and ... s>
    >>> run.state.v.shape, run.metrics()["backend"]
    ((30,), 'eager')
    """
    with own_modules():
        conditions = conditions_of(
            task, budget_of(max_calls, max_time, max_iterations), dtype, exact
        )
        instance = _seeded_solver(solver, parameters, task, seed, repetition)
        return solving.start(instance, conditions, eager=eager, retrace=True, progress=progress)


def checked(name: str, value: Any) -> Any:
    return convert(name, value, RULES[name])


def budget_of(
    max_calls: Any, max_time: Any, max_iterations: Any, default_time: float | None = None
) -> Budget:
    limits = {"max_calls": max_calls, "max_time": max_time, "max_iterations": max_iterations}
    limits = {name: checked(name, limit) for name, limit in limits.items()}
    return Budget.of(**limits) if any(limits.values()) else Budget.of(max_time=default_time)


def conditions_of(task: Task, budget: Budget, dtype: Any, exact: Any) -> Conditions:
    if not isinstance(task, Task):
        raise InputError(
            f"the first argument must be a Task, not {type(task).__name__}. Make one with "
            "load_task, from_arrays or Task(problem)."
        )
    name = dtype if isinstance(dtype, str) else jax.numpy.dtype(dtype).name
    conditions = Conditions(task, budget, checked("dtype", name), checked("exact", exact))
    task.notice_edits()
    _forget_edited_losses(conditions)
    return conditions


def _seeded_solver(
    solver: Reference, parameters: dict[str, Any], task: Task, seed: int, repetition: int
) -> Any:
    component, named = components.resolve(solver, "Solver")
    instance = components.create(component, named | parameters, other_names=RULES)
    return components.seeded(
        instance, task, checked("seed", seed), checked("repetition", repetition)
    )


def _forget_edited_losses(conditions: Conditions) -> None:
    """JAX knows a loss by its identity, but a notebook can change a helper that the loss calls."""
    task, dtype = conditions.task, conditions.dtype
    leaves, structure = jax.tree.flatten(task.shapes(dtype))
    key, digest = (structure, *leaves), trace_digest(task.traced(dtype))
    if _loss_digests.setdefault(key, digest) != digest:
        jax.clear_caches()
        forget_programs()
        _loss_digests[key] = digest
