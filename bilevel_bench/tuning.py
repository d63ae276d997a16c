"""Find a solver's best setting, in its search space or in a grid."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from benchmark_utils.bridge import components
from benchmark_utils.bridge.components import Reference
from benchmark_utils.engine.budget import DEFAULT_MAX_TIME
from benchmark_utils.engine.program import forget_programs
from benchmark_utils.engine.solving import uses_engine
from benchmark_utils.parameters import NONE, InputError, convert, integer
from benchmark_utils.problems.task import Task
from benchmark_utils.ranking import method_name
from benchmark_utils.tuning import outputs, tuner
from benchmark_utils.tuning.choices import names_in, selection_of
from benchmark_utils.tuning.jobs import Case
from benchmark_utils.tuning.pools import open_pool
from benchmark_utils.tuning.walk import DEFAULT_EFFORT, EFFORT
from benchmark_utils.tuning.workers import Workers
from bilevel_bench.importing import own_modules
from bilevel_bench.running import RULES, budget_of, checked, conditions_of


@dataclass(frozen=True, repr=False, eq=False)
class Tuning:
    """What `tune` found.

    setting: the best value of each parameter that was searched or given, to pass on to `solve`.
    value: its median `value` at the budget.
    record: one row per setting, with its parameters, its `status` and its `score`.
    remark: what to know of the best setting, such as an edge of the grid that it lies on.
    """

    solver: str
    setting: dict[str, Any]
    value: float
    record: pd.DataFrame
    remark: str

    def __repr__(self) -> str:
        choice = ", ".join(f"{name}={value!r}" for name, value in self.setting.items())
        found = f"value {self.value:.6g} at {choice}, the best of {len(self.record)} settings."
        return f"<Tuning of {self.solver}: {found} {self.remark}".strip() + ">"


def tune(
    task: Task,
    solver: Reference,
    grid: Mapping[str, Any] | None = None,
    *,
    max_calls: float | None = None,
    max_time: float | None = None,
    max_iterations: int | None = None,
    seed: int = 0,
    n_repetitions: int = 3,
    dtype: str = "float32",
    exhaustive: bool = False,
    extend: int = 0,
    effort: int = DEFAULT_EFFORT,
    n_jobs: int | None = None,
    progress: bool = True,
    **parameters: Any,
) -> Tuning:
    """Search as `bilevel-bench tune` does. The budget, seed and dtype are `solve`'s.

    grid, parameters: one value for each parameter to fix. A list of values makes a grid, which is
        searched in place of the solver's own search space.
    n_repetitions: the seeds that the best settings are run on.
    effort: the full runs that the search of a space may spend.
    exhaustive: give every setting of a grid its whole budget on every seed.
    extend: add up to this many values to each axis of a grid that the best setting ends.
    n_jobs: jobs at a time; by default, one per core or GPU.

    >>> task = bb.load_task("breast_cancer")
    >>> bb.tune(task, "SOBA", max_calls=10**5).value < 0.15
    True
    >>> best = bb.tune(task, "SOBA", step_size=[1e-4, 0.3, 1e6], max_calls=10**5)
    >>> best.setting
    {'step_size': 0.3}
    >>> bb.solve(task, "SOBA", **best.setting, max_calls=10**5, seed=1).value < 0.2
    True
    """
    budget = budget_of(max_calls, max_time, max_iterations, DEFAULT_MAX_TIME)
    work = tuner.Effort(
        convert("n_repetitions", n_repetitions, integer(1)),
        exhaustive,
        convert("extend", extend, integer(0)),
        convert("effort", effort, EFFORT),
    )
    n_jobs = convert("n_jobs", n_jobs, integer(-1) | NONE)
    with own_modules():
        conditions = conditions_of(task, budget, dtype, exact=False)
        component, named = components.resolve(solver, "Solver")
        given = {**named, **(grid or {}), **parameters}
        selection = selection_of(component, given, others=RULES)
        if uses_engine(component):  # A helper that it calls may have changed.
            forget_programs(component.method())
        case = Case.local(task, conditions.dtype, budget, checked("seed", seed))
        with (
            open_pool(None, None, n_jobs) as pool,
            Workers(pool, None) as workers,
            tuner.Progress("Tuning", tuner.expected_work([selection], work), progress) as bar,
        ):
            [outcome] = tuner.tune(case, [selection], work, workers, bar)
    if outcome.search is None or outcome.winner is None:
        raise InputError(str(outcome))
    best = outcome.search.grid.settings[outcome.winner]
    searched = outcome.search.grid.varying if selection.space is not None else []
    shown = [name for name in best if name in (*names_in(given), *searched)]
    record = outputs.record({}, [outcome], work).infer_objects()
    settings = pd.DataFrame(list(map(json.loads, record["setting"])))[shown]
    return Tuning(
        method_name(component.name, best),
        {name: best[name] for name in shown},
        outcome.search.score(outcome.winner),
        pd.concat([settings, record.loc[:, "status":]], axis=1),
        outcome.remark,
    )
