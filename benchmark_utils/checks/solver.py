"""Is this solver right? Each check runs it at its default parameters."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

from benchmark_utils.bridge import components
from benchmark_utils.checks.compilations import compilations
from benchmark_utils.checks.known_problem import known_task, weighted_task
from benchmark_utils.checks.verdicts import CheckSkippedError, require
from benchmark_utils.engine.budget import Budget
from benchmark_utils.engine.program import forget_programs
from benchmark_utils.engine.recording import Result
from benchmark_utils.engine.run import Conditions
from benchmark_utils.engine.solving import skip_reason, solve, start, uses_engine
from benchmark_utils.parameters import first_setting
from benchmark_utils.problems.problem import flatten
from benchmark_utils.problems.task import Task

REQUIRED_CUT = 20
BUDGET = Budget(max_calls=10**7, max_time=5.0, max_evaluations=100)
BRIEF = Budget(max_calls=10**7, max_iterations=12)
# It divides neither number of samples of the weighted task.
SMALL_BATCH = 5


def solver_checks(solver_class: Any) -> dict[str, Callable[[], None]]:
    checks = {
        "runs": runs,
        "converges on a known problem": converges,
        "gives the same iterates on pytrees": handles_pytrees,
        "keeps the precision": keeps_dtypes,
        "is determined by its seed": is_deterministic,
        "compiles once, off the clock": compiles_once,
    }
    if uses_engine(solver_class):
        checks["gives the same iterates on a per-sample x"] = handles_per_sample_x
        if "outer_optimizer" in first_setting(solver_class.parameters):
            checks["follows Adam when asked"] = follows_adam
    return {title: partial(check, solver_class) for title, check in checks.items()}


def _solve(
    solver: Any,
    task: Task | None = None,
    budget: Budget = BRIEF,
    dtype: str = "float64",
    repetition: int = 0,
) -> Result:
    conditions = Conditions(task or known_task(), budget, dtype)
    return solve(components.seeded(solver, conditions.task, 0, repetition), conditions)


def _iterates(solver: Any, task: Task | None = None) -> np.ndarray:
    result = _solve(solver, task)
    return flatten((result.z, result.x))


def _are_close(a: np.ndarray, b: np.ndarray) -> bool:
    return np.allclose(a, b, rtol=1e-7, atol=1e-9, equal_nan=True)


def runs(solver_class: Any) -> None:
    solver, on_clock = components.create(solver_class, {}), []
    require(solver.sampling_strategy in (None, "callback"), 'sampling_strategy must be "callback".')

    def watched_run(callback: Callable[[], bool]) -> None:
        with compilations() as durations:
            solver_class.run(solver, callback)
        on_clock.extend(durations)

    solver.run = watched_run  # That of a solver with its own loop; the engine compiles ahead.
    iterations = _solve(solver).curve["iterations"]
    require(iterations.iloc[-1] > 0, "it must call the callback once per iteration.")
    require(
        not on_clock,
        f"it compiles {len(on_clock)} times in `run`, where that counts as its "
        "time. Call its jitted functions once in set_objective.",
    )


def converges(solver_class: Any) -> None:
    curve = _solve(solver_class.get_instance(), budget=BUDGET, dtype="float32").curve
    advice = "Look for a wrong sign or a missing term, then at the default step sizes."
    iterations = curve["iterations"].iloc[-1]
    require(
        not curve["diverged"].iloc[-1],
        f"its iterates were no longer finite after {iterations} iterations, on a "
        f"problem whose curvatures are between 1 and 2. {advice}",
    )
    first, last = curve["grad_norm_sq"].iloc[0], curve["grad_norm_sq"].tail(3).median()
    require(
        last <= first / REQUIRED_CUT,
        f"|grad h|^2 went from {first:.3g} to {last:.3g} in {iterations} "
        f"iterations; it should fall at least {REQUIRED_CUT}-fold. {advice}",
    )


def handles_pytrees(solver_class: Any) -> None:
    tasks = known_task(), known_task(nested=True)
    require(
        _are_close(*(_iterates(solver_class.get_instance(), task) for task in tasks)),
        "its iterates change when the same variables are held in dicts and lists. Take norms and "
        "dot products over all leaves (tree.norm, tree.dot), and draw random vectors with "
        "control.normal_like.",
    )


def keeps_dtypes(solver_class: Any) -> None:
    for dtype in ("float32", "float64"):
        result = _solve(solver_class.get_instance(), dtype=dtype)
        found = {str(leaf.dtype) for leaf in jax.tree.leaves((result.z, result.x))}
        require(found == {dtype}, f"asked for {dtype}, it returned {' and '.join(sorted(found))}.")


def is_deterministic(solver_class: Any) -> None:
    solver = solver_class.get_instance()
    first, again = _iterates(solver), _iterates(solver)
    require(
        np.array_equal(first, again, equal_nan=True),
        "two runs with the same seed differ. Take all randomness from the run's seed, and start "
        "afresh in each run.",
    )
    if uses_engine(solver_class):
        # Compiled code is kept, so a number drawn in Python would be frozen into it.
        forget_programs(solver_class.method())
        at_once = _iterates(solver_class.get_instance(eval_freq=BRIEF.max_iterations))
        require(
            np.array_equal(first, at_once, equal_nan=True),
            "its iterates change when it is compiled again. Draw random numbers with "
            "control.uniform or control.random_key: NumPy's are drawn once, at compilation.",
        )


def compiles_once(solver_class: Any) -> None:
    solver = solver_class.get_instance()
    _solve(solver)
    defaults = first_setting(solver_class.parameters)
    halved = {name: value / 2 for name, value in defaults.items() if isinstance(value, float)}
    if uses_engine(solver_class):
        halved |= dict.fromkeys(solver.automatic(), 0.05)
    for case, run in {
        "a second repetition": partial(_solve, solver, repetition=1),
        "other step sizes": partial(_solve, solver_class.get_instance(**halved)),
    }.items():
        with compilations() as durations:
            run()
        require(
            not durations,
            f"it compiles again for {case}. Define jitted functions at module level, and pass "
            "them the problem and the step sizes as arguments.",
        )


def handles_per_sample_x(solver_class: Any) -> None:
    is_stochastic = "batch_size" in first_setting(solver_class.parameters)
    solver = solver_class.get_instance(**{"batch_size": SMALL_BATCH} if is_stochastic else {})
    iterates = []
    for task in map(weighted_task, (True, False)):
        conditions = Conditions(task, BRIEF, "float64")
        if (reason := skip_reason(solver, conditions)) is not None:
            raise CheckSkippedError(reason)
        run = start(components.seeded(solver, task), conditions).step(8)
        iterates.append(flatten((run.z, run.x)))
    require(
        _are_close(*iterates),
        "its iterates change when x is declared to have one entry per sample. Derivatives in x "
        "must be treated as whole arrays, and given to saga.update in the step that made them.",
    )


def follows_adam(solver_class: Any) -> None:
    sgd, adam = (_iterates(solver_class.get_instance(outer_optimizer=o)) for o in ("sgd", "adam"))
    require(
        not np.array_equal(sgd, adam, equal_nan=True),
        "its iterates are the same with outer_optimizer='adam'. Put the result of outer_step in "
        "the state.",
    )
