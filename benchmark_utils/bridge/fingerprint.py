"""What a result depends on. The caches go by it, and results record it.

Code that JAX traces is known by its trace, which holds all that it computes and nothing else.
Other code is known by its sources.
"""

import os
import platform
from contextlib import suppress
from importlib.metadata import entry_points, version
from importlib.util import find_spec
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import jax
import psutil

from benchmark_utils.bridge import internals
from benchmark_utils.bridge.sources import (
    Sources,
    core_files,
    files_digest,
    is_core,
    sha,
    sources_of,
)
from benchmark_utils.engine.program import program_for
from benchmark_utils.engine.solving import uses_engine
from benchmark_utils.engine.stepper import inputs_on_host
from benchmark_utils.problems.digests import calls_python, trace_digest
from benchmark_utils.problems.identity import probes
from benchmark_utils.problems.precision import precision
from benchmark_utils.problems.task import Task

LIBRARIES = ("jax", "jaxlib", "numpy", "scipy", "optax")
# They choose the device and the compiled code. Asking JAX itself would open the GPU.
VARIABLES = ("JAX_PLATFORMS", "JAX_PLATFORM_NAME", "XLA_FLAGS")
# They decide how many threads compute.
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
# A solver that defines one of these computes something that no trace holds.
UNTRACED = ("diagnostics", "skip", "set_objective", "warm_up", "engine_plan")

# Taken at import, so that it describes the code that runs.
CORE_DIGEST = files_digest(core_files())
ENVIRONMENT = (
    *(version(library) for library in LIBRARIES),
    *sorted(plugin.name for plugin in entry_points(group="jax_plugins")),
    # Whether Optuna skips is a result that benchopt caches.
    find_spec("optuna") and version("optuna"),
    *(os.environ.get(variable) for variable in VARIABLES),
    os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"),
)

_of_tasks: WeakKeyDictionary[Task, dict[str, str]] = WeakKeyDictionary()
_of_classes: WeakKeyDictionary[type, Sources] = WeakKeyDictionary()


class SolverCode(NamedTuple):
    """`source` is the same on any problem and machine. `program` is what this run computes."""

    source: str
    program: str


def of_problem(task: Task, dtype: str) -> str:
    """All that a run on this task depends on, but for its solver and its budget."""
    known = _of_tasks.setdefault(task, {})
    if dtype not in known:
        untraced = [task.metrics, task.recipe]
        try:
            traced = task.traced(dtype)
            digest, is_whole = trace_digest(traced), not calls_python(traced)
        except Exception:  # The run itself will say what is wrong.
            digest, is_whole = "", False
        functions = task.problem.inner, task.problem.outer, *task.averages.values()
        untraced += [] if is_whole else [(one.loss, one.penalty) for one in functions]  # type: ignore[misc]
        layout = [(one.per_sample_x, one.block_size) for one in functions]
        known[dtype] = sha(
            *(CORE_DIGEST, ENVIRONMENT, task.digest, digest, sources_of(untraced)),
            *(task.ranked_by, task.strongly_convex, task.problem.outer_bounds, layout, dtype),
        )
    return known[dtype]


def of_data(task: Task) -> str:
    """Tells problems apart, on any machine and with any version of the libraries."""
    known = _of_tasks.setdefault(task, {})
    if "data" not in known:
        known["data"] = sha(probes(task), sources_of(task.recipe)[:2] if task.recipe else None)
    return known["data"]


def of_class(component: type) -> Sources:
    """As first seen: a run may change what a module holds."""
    if component not in _of_classes:
        _of_classes[component] = sources_of(component)
    return _of_classes[component]


def forget(task: Task, *classes: type) -> None:
    """They will be read again."""
    _of_tasks.pop(task, None)
    for component in classes:
        _of_classes.pop(component, None)


def of_source(component: type) -> str:
    return sha(of_class(component).files, of_class(component).values)


def of_solver(solver: Any, task: Task, dtype: str) -> SolverCode:
    program = None
    if uses_engine(solver):
        with suppress(Exception), precision(dtype):  # The run itself will say what is wrong.
            program = _traced(solver, task, dtype)
    return SolverCode(of_source(type(solver)), program or sha(of_class(type(solver))))


def _traced(solver: Any, task: Task, dtype: str) -> str:
    inputs = inputs_on_host(task.shapes(dtype)[0], solver.engine_parameters())
    program = program_for(solver.method(), inputs)
    own = [base for base in type(solver).__mro__ if not is_core(base)]
    is_whole = program.is_whole and not any(name in vars(base) for base in own for name in UNTRACED)
    untraced = solver.z_descends_f, solver.automatic()
    return sha(program.digests, untraced, is_whole or of_class(type(solver)))


def of_timing(parallel_config: dict[str, Any]) -> str:
    """What a run's seconds depend on: the machine, and who else is using it."""
    is_alone = internals.is_sequential(parallel_config)
    cores = getattr(psutil.Process(), "cpu_affinity", lambda: range(os.cpu_count() or 1))()
    return sha(
        *(internals.processor(), platform.machine(), len(cores)),
        *(os.environ.get(variable) for variable in THREAD_VARIABLES),
        is_alone or sorted(parallel_config.items()),
    )


def without_device() -> Any:
    """In this block, tracing opens no device: the workers' GPU stays theirs."""
    return jax.default_device("cpu")
