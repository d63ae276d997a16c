"""Find a solver's best setting in a grid."""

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
from benchmark_utils.parameters import NONE, InputError, convert, first_setting, integer
from benchmark_utils.problems.task import Task
from benchmark_utils.ranking import method_name
from benchmark_utils.tuning import outputs, tuner
from benchmark_utils.tuning.config import Selection, distinct, expand
from benchmark_utils.tuning.jobs import Case
from benchmark_utils.tuning.pools import open_pool
from benchmark_utils.tuning.workers import Workers
from bilevel_bench.importing import own_modules
from bilevel_bench.running import RULES, budget_of, checked, conditions_of


@dataclass(frozen=True, repr=False, eq=False)
class Tuning:
    """What `tune` found.

    setting: the best value of each parameter that was given, to pass on to `solve`.
    value: its median `value` at the budget.
    record: one row per setting, with its parameters, its `status` and its `score`.
    remark: the edges of the grid that the best setting lies on, if any.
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
    n_jobs: int | None = None,
    progress: bool = True,
    **parameters: Any,
) -> Tuning:
    """Search a grid as `bilevel-bench tune` does. The budget, seed and dtype are `solve`'s.

    grid, parameters: a list of values for each parameter to vary, and one value for any to fix.
    n_repetitions: the seeds that the best settings are run on.
    exhaustive: give every setting its whole budget on every seed.
    extend: add up to this many values to each axis that the best setting ends.
    n_jobs: jobs at a time; by default, one per core or GPU.

    >>> task = bb.load_task("breast_cancer")
    >>> best = bb.tune(task, "SOBA", step_size=[1e-4, 0.3, 1e6], max_calls=10**5)
    >>> best.setting
    {'step_size': 0.3}
    >>> bb.solve(task, "SOBA", **best.setting, max_calls=10**5, seed=1).value < 0.2
    True
    """
    budget = budget_of(max_calls, max_time, max_iterations, DEFAULT_MAX_TIME)
    effort = tuner.Effort(
        convert("n_repetitions", n_repetitions, integer(1)),
        exhaustive,
        convert("extend", extend, integer(0)),
    )
    n_jobs = convert("n_jobs", n_jobs, integer(-1) | NONE)
    with own_modules():
        conditions = conditions_of(task, budget, dtype, exact=False)
        component, named = components.resolve(solver, "Solver")
        axes = {
            name: _values(given) for name, given in {**named, **(grid or {}), **parameters}.items()
        }
        selection = Selection(component, None, _settings(component, axes))
        if uses_engine(component):  # A helper that it calls may have changed.
            forget_programs(component.method())
        case = Case.of(task, conditions.dtype, budget, checked("seed", seed))
        with open_pool(None, None, n_jobs) as pool, Workers(pool, None) as workers:
            [outcome] = tuner.tune(case, [selection], effort, workers, shows_progress=progress)
    if outcome.search is None or outcome.winner is None:
        raise InputError(str(outcome))
    best = outcome.search.grid.settings[outcome.winner]
    given = [name for name in best if name in first_setting(axes)]
    record = outputs.record({}, [outcome]).infer_objects()
    settings = pd.DataFrame(list(map(json.loads, record["setting"])))[given]
    return Tuning(
        method_name(component.name, best),
        {name: best[name] for name in given},
        outcome.search.score(outcome.winner),
        pd.concat([settings, record.loc[:, "status":]], axis=1),
        outcome.remark,
    )


def _values(given: Any) -> list[Any]:
    given = given.tolist() if hasattr(given, "tolist") else given
    return list(given) if isinstance(given, list | tuple | range) else [given]


def _settings(component: Any, axes: dict[str, list[Any]]) -> list[dict[str, Any]]:
    if not axes:
        raise InputError(
            f"give the values to try, as in tune(task, {component.name!r}, step_size=[0.1, 1])."
        )
    names = [name.strip() for key in axes for name in key.split(",")]
    components.require_known(component, names, RULES)
    defaults = {k: v for k, v in first_setting(component.parameters).items() if k not in names}
    try:
        return distinct([defaults | setting for setting in expand(component, axes)])
    except ValueError as error:
        raise InputError(str(error)) from error
