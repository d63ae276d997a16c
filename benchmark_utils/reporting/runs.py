"""Cut benchopt's rows into whole runs, and say what each one is and how it ended."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmark_utils.bridge.layout import RESULT_FORMAT
from benchmark_utils.ranking import method_name
from benchmark_utils.reporting import peer
from benchmark_utils.reporting.names import Name, ProblemKey

PREFIX = "objective_"
REQUIRED = (
    "dataset_name",
    "objective_name",
    "solver_name",
    "idx_rep",
    "stop_val",
    "time",
    "objective_value",
)
HARDWARE = ("system-processor", "system-cpus", "system-ram (GB)", "device", "parallel")
DIGESTS = ("data_digest", "solver_digest", "program_digest")
# They tell the runs of a file apart.
IDENTITY = (*REQUIRED[:4], "base_seed", "run_date", "limits", *DIGESTS)
# A run has these from its last row.
DESCRIBING = (
    *IDENTITY,
    "format",
    "ranked_by",
    "sampling_strategy",
    "stop_reason",
    "value_failure",
    "version-jax",
    "family",
    "backend",
    "tuned",
    *HARDWARE,
)
BUDGETS = {"max_calls": "oracle_calls", "max_time": "time"}
# In format 1, a run ends just past its budget. This little is nearer than its previous point.
OVERSHOOT = 1.01
# In format 1, the Objective's name does not tell this default from a choice.
DEFAULT_TIME = "10.0"


class RecordedRun(NamedTuple):
    """`recorded` has "time" and each metric without its prefix, and `columns` those in budget.

    `details` has the describing columns that are not missing. `last_row` locates the iterates.
    """

    problem: ProblemKey
    setting: Name
    seed: tuple[str, ...]
    machine: str
    columns: dict[str, np.ndarray]
    recorded: dict[str, np.ndarray]
    details: dict[str, Any]
    last_row: tuple[Path | None, int]

    @property
    def solver(self) -> str:
        return self.setting.base

    def last(self, column: str) -> float:
        return float(self.columns[column][-1]) if column in self.columns else np.nan

    @property
    def diverged(self) -> bool:
        return self.last("diverged") == 1

    @property
    def value_failure(self) -> str | None:
        """Why its final value could not be computed, if so."""
        if self.diverged or math.isfinite(self.last("value")):
            return None
        return str(self.details.get("value_failure", "its file gives no cause"))

    @property
    def z_descends_f(self) -> bool:
        return self.last("z_descends_f") == 1

    @property
    def progress(self) -> float:
        """The part of the Objective's budget that it used."""
        return float(_spent(self.problem, self.columns)[-1])

    @property
    def is_trimmed(self) -> bool:
        return len(self.columns["value"]) < len(self.recorded["value"])

    @property
    def cut_by(self) -> str | None:
        """What kept it from getting the budget of its problem, and no more."""
        reason, budget = self.details.get("stop_reason"), Name.parse(self.problem.objective)
        if self.progress > OVERSHOOT:
            return "a first point past the budget"
        if self.diverged or self.is_trimmed or self.progress >= 1:
            return None
        if budget.number("max_calls") < math.inf and math.isnan(self.last("oracle_calls")):
            return None if budget.number("max_time") < math.inf else "a lack of oracle counts"
        if reason == "max_time" and not self.details["states_time"]:
            return "the default max_time" if budget.number("max_calls") < math.inf else None
        is_limit = reason in ("max_runs", "timeout", "max_iterations")
        return reason if is_limit and reason not in budget.parameters else None


def is_needed(column: str) -> bool:
    return column in (*REQUIRED, *DESCRIBING, "data_name") or column.startswith(PREFIX)


def runs_in(frame: pd.DataFrame, file: Path | None = None) -> Iterator[RecordedRun]:
    if "format" in frame and (version := pd.to_numeric(frame["format"]).max()) > RESULT_FORMAT:
        raise ValueError(f"its format {version:g} needs a later release of bilevel-bench")
    identity = [frame[name] for name in IDENTITY if name in frame]
    run_number = frame.groupby(identity, sort=False, dropna=False).ngroup().to_numpy()
    # An entry that a config lists twice gives the same rows twice.
    is_repeat = pd.DataFrame({"run": run_number, "stop": frame["stop_val"].to_numpy()}).duplicated()
    kept = np.flatnonzero(~is_repeat.to_numpy())
    order = kept[np.argsort(run_number[kept], kind="stable")]
    metrics = frame.select_dtypes(["number", "bool"]).filter(regex=f"^{PREFIX}|^time$|^stop_val$")
    arrays = {
        name.removeprefix(PREFIX): metrics[name].to_numpy(float)[order] for name in metrics.columns
    }
    ends = np.flatnonzero(np.diff(run_number[order], append=-1)) + 1
    last_rows: list[Any] = frame.filter(DESCRIBING).iloc[order[ends - 1]].to_dict("records")
    for first, end, details in zip([0, *ends], ends, last_rows, strict=False):
        columns = {name: array[first:end] for name, array in arrays.items()}
        details = {name: cell for name, cell in details.items() if pd.notna(cell) and cell != ""}
        yield _run(columns, details, (file, int(order[end - 1])))


def _run(
    columns: dict[str, np.ndarray], details: dict[str, Any], last_row: tuple[Path | None, int]
) -> RecordedRun:
    dataset, objective, solver = (str(details.get(name, "")) for name in REQUIRED[:3])
    name, stop_values = Name.parse(solver), columns.pop("stop_val")
    if details.get("sampling_strategy", "Iteration") == "Iteration":
        columns["iterations"] = stop_values
    if peer.is_from_peer(columns):
        columns, details["ranked_by"] = peer.translated(columns, name)
        details["is_from_peer"] = True
    elif "format" not in details:
        details = _format_1(columns, details, Name.parse(objective)) | details
    budget = Name.parse(objective).without("exact")  # That only adds metrics.
    details.setdefault("states_time", budget.number("max_time") < math.inf)
    limits = Name.parse(f"[{details.get('limits', '')}]")
    if details.get("stop_reason") in limits.parameters:
        budget = budget.with_parameters(limits)
    problem = ProblemKey(dataset, str(budget), details["ranked_by"], details.get("data_digest", ""))
    n_within = max(1, int(np.sum(_spent(problem, columns) <= OVERSHOOT)))
    seed = details.get("base_seed"), details.get("idx_rep"), name.parameters.get("random_state")
    return RecordedRun(
        problem,
        Name(method_name(*name), name.without("random_state").parameters),
        tuple(f"{part:.0f}" if isinstance(part, float) else str(part) for part in seed),
        _machine(details),
        {metric: column[:n_within] for metric, column in columns.items()},
        columns,
        details,
        last_row,
    )


def _format_1(
    columns: dict[str, np.ndarray], details: dict[str, Any], objective: Name
) -> dict[str, Any]:
    """The details that later formats record."""
    is_finite, values = np.isfinite(columns["value"]), columns["value"]
    metrics = (
        name
        for name in ("suboptimality", "value_func", "validation_loss")
        if name in columns and np.array_equal(columns[name][is_finite], values[is_finite])
        if is_finite.any() or name == "value_func"
    )
    time = objective.parameters.get("max_time", "None")
    found = {"ranked_by": next(metrics, "value"), "states_time": time not in ("None", DEFAULT_TIME)}
    has_budget = found["states_time"] or objective.number("max_calls") < math.inf
    if details.get("stop_reason") == "max_runs" and not has_budget:
        found["limits"] = f"max_runs={len(values) - 1}"
    return found


def _spent(problem: ProblemKey, columns: dict[str, np.ndarray]) -> np.ndarray:
    budget = Name.parse(problem.objective)
    parts = [
        columns[cost] / budget.number(name) for name, cost in BUDGETS.items() if cost in columns
    ]
    return np.nan_to_num(parts).max(0)


def _machine(details: dict[str, Any]) -> str:
    parts = [
        str(details.get("system-processor", "unknown processor")),
        "system-cpus" in details and f"{details['system-cpus']:g} cores",
        "system-ram (GB)" in details and f"{details['system-ram (GB)']:g} GB",
        details.get("device", "cpu") != "cpu" and str(details["device"]),
        "version-jax" in details and f"JAX {details['version-jax']}",
        details.get("parallel") and "shared by parallel runs",
    ]
    return ", ".join(part for part in parts if isinstance(part, str))
