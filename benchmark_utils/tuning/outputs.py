"""What a tuning writes: the config of the best settings, and the record of all of them."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from benchmark_utils.bridge import fingerprint, internals
from benchmark_utils.tuning.config import Selection, Setting
from benchmark_utils.tuning.measurements import FULL, Measurements
from benchmark_utils.tuning.tuner import Effort, Outcome

RECORD_FORMAT = 2
# The other options name what to tune, or would make the final run share its cores.
KEPT_OPTIONS = ("max_runs", "timeout", "plot", "display", "html")


def best_params(
    stated: dict[str, Any],
    seed: int,
    problem: tuple[Selection, Selection],
    outcomes: list[Outcome],
    remarks: list[str],
    others: list[Any],
    **options: Any,
) -> str:
    """`stated` has the options of the grid's config, and `seed` is the tuning's."""
    dataset, objective = (entry(one, one.settings[0]) for one in problem)
    solvers = list(others)
    for outcome in outcomes:
        if outcome.search is not None and outcome.winner is not None:
            grid = outcome.search.grid
            solvers.append(entry(outcome.solver, grid.settings[outcome.winner], grid.varying))
    kept = {name: stated[name] for name in KEPT_OPTIONS if name in stated}
    options |= kept if kept.get("timeout") else kept | {"no_timeout": True}
    # Selection favours the luck of the tuning's seeds, so the final run gets others.
    options["seed"] = seed + 1
    remarks = remarks + [f"{one.solver.method}: {one.remark}" for one in outcomes if one.remark]
    comments = "".join(f"# {line}\n" for remark in remarks for line in remark.splitlines())
    lists = {"objective": [objective], "dataset": [dataset], "solver": solvers}
    return (
        comments
        + yaml.safe_dump(
            lists, sort_keys=False, default_flow_style=None, width=10**6, allow_unicode=True
        )
        + yaml.safe_dump(
            {name.replace("_", "-"): options[name] for name in options}, allow_unicode=True
        )
    )


def method_remarks(seed: int, n_repetitions: int, record: Path) -> list[str]:
    return [
        f"Tuned with seed {seed} and {n_repetitions} repetitions.",
        f"The score of every setting is in {record.name}.",
    ]


def entry(selection: Selection, setting: Setting, varying: list[str] | tuple[()] = ()) -> Any:
    """A config's entry for exactly this setting; parameters at their only default are left out."""
    defaults = selection.component.parameters
    stated = {
        # A list on its own would be read as a grid.
        name: [list(value)] if isinstance(value, list | tuple) else value
        for name, value in setting.items()
        if name in varying or defaults.get(name) != [value]
    }
    if selection.file is None:
        return {selection.component.name: stated} if stated else selection.component.name
    listed = ",".join(f"{name}={value!r}" for name, value in stated.items())
    return f"{selection.file}[{listed}]" if stated else selection.file


def record(problem: dict[str, str], outcomes: list[Outcome], effort: Effort) -> pd.DataFrame:
    """`problem` has the columns that say what was tuned on, for a record that is stored."""
    rows = [
        {
            "format": RECORD_FORMAT,
            **problem,
            "solver_digest": problem and _digest(outcome.solver.component),
            "solver": outcome.solver.component.name,
            "setting": json.dumps(setting, default=str),
            **scores,
            "effort": None if outcome.solver.space is None else effort.full_runs,
        }
        for outcome in outcomes
        for setting, scores in _rows(outcome)
    ]
    return pd.DataFrame(rows, dtype=object)  # Counts stay integers beside missing ones.


def _digest(solver: Any) -> str:
    return "" if internals.import_error(solver) else fingerprint.of_source(solver)


def _rows(outcome: Outcome) -> Iterator[tuple[Setting, dict[str, Any]]]:
    if outcome.search is not None:
        for index, setting in enumerate(outcome.search.grid.settings):
            yield setting, _scores(outcome.search, index, index == outcome.winner)
    if outcome.winner is None:
        status = {"status": "failed" if outcome.failed else "skipped", "reason": outcome.remark}
        yield next(iter(outcome.solver.settings), {}), status


def _scores(search: Measurements, setting: int, is_winner: bool) -> dict[str, Any]:
    level = search.furthest_level(setting)
    if any((setting, seed, FULL) in search.checkpoints for seed in search.seeds):
        level = FULL  # Steps that only test a winner's margin skip the first seed.
    if level is None:
        return {"status": "not run"}
    keys = ((setting, seed, level) for seed in search.seeds)
    checkpoints = [search.checkpoints[key] for key in keys if key in search.checkpoints]
    values = pd.Series([checkpoint.value for checkpoint in checkpoints])
    failures = [checkpoint.failure for checkpoint in checkpoints if checkpoint.failure]
    if is_winner:
        status = "best"
    elif setting in search.rejected:
        status = "unstable"
    elif 2 * sum(checkpoint.diverged for checkpoint in checkpoints) >= len(checkpoints):
        status = "diverged"
    elif failures and values.median() == math.inf:
        status = "no value"
    else:
        status = "finished" if level == FULL and checkpoints[0].share == 1 else "dropped"
    return {
        "status": status,
        "score": math.nan if status == "no value" else values.median(),
        "budget_fraction": 0.5**level * checkpoints[0].share,
        "iterations": checkpoints[0].iterations,
        "oracle_calls": checkpoints[0].oracle_calls,
        "values": " ".join("nan" if one.failure else f"{one.value:.10g}" for one in checkpoints),
        "full_runs": search.costs[setting],
        "value_failure": failures[0] if failures else None,
    }
