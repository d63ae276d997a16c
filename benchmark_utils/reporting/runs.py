"""Cut benchopt's rows into whole runs."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmark_utils.reporting.names import Name, problem_key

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
# A column's value may differ between the runs of a file, but not within one.
DESCRIBING = (
    *REQUIRED[:4],
    "base_seed",
    "run_date",
    "sampling_strategy",
    "stop_reason",
    "version-jax",
    "family",
    "backend",
    *HARDWARE,
)


class RecordedRun(NamedTuple):
    """`columns` has "time" and each metric without its prefix. `last_row` locates its iterates."""

    problem: tuple[str, str]
    solver: str
    setting: str
    seed: tuple[str, ...]
    machine: str
    columns: dict[str, np.ndarray]
    details: dict[str, Any]
    last_row: tuple[Path | None, int]

    def last(self, column: str) -> float:
        return float(self.columns[column][-1]) if column in self.columns else np.nan

    @property
    def diverged(self) -> bool:
        return self.last("diverged") == 1

    @property
    def z_descends_f(self) -> bool:
        return self.last("z_descends_f") == 1


def is_needed(column: str) -> bool:
    return column in REQUIRED or column in DESCRIBING or column.startswith(PREFIX)


def runs_in(frame: pd.DataFrame, file: Path | None = None) -> Iterator[RecordedRun]:
    identity = [frame[name] for name in (*REQUIRED[:4], "base_seed", "run_date") if name in frame]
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
        stop_values = columns.pop("stop_val")
        if details.get("sampling_strategy", "Iteration") == "Iteration":
            columns["iterations"] = stop_values
        solver = Name.parse(str(details["solver_name"]))
        seed = details.get("base_seed"), details["idx_rep"], solver.parameters.get("random_state")
        yield RecordedRun(
            problem_key(str(details["dataset_name"]), str(details["objective_name"])),
            solver.base,
            str(solver.without("random_state")),
            tuple(map(str, seed)),
            _machine(details),
            columns,
            details,
            (file, int(order[end - 1])),
        )


def newest(runs: list[RecordedRun]) -> list[RecordedRun]:
    """One whole run per setting and seed: a rerun is not another seed."""
    by_date = sorted(runs, key=lambda run: str(run.details.get("run_date", "")))
    return list({(run.problem, run.setting, run.seed): run for run in by_date}.values())


def _machine(details: dict[str, Any]) -> str:
    known = {name: details[name] for name in HARDWARE if pd.notna(details.get(name))}
    parts = [
        str(known.get("system-processor", "unknown processor")),
        "system-cpus" in known and f"{known['system-cpus']:g} cores",
        "system-ram (GB)" in known and f"{known['system-ram (GB)']:g} GB",
        known.get("device", "cpu") != "cpu" and str(known["device"]),
        known.get("parallel") and "shared by parallel runs",
    ]
    return ", ".join(part for part in parts if isinstance(part, str))
