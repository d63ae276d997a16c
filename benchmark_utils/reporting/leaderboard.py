"""The table of a comparison: as numbers, and as text to read."""

import math
from collections.abc import Callable
from functools import partial
from string import ascii_uppercase
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import EngFormatter

from benchmark_utils.reporting import curves
from benchmark_utils.reporting.aggregate import Comparison, Entry
from benchmark_utils.reporting.peer import NO_METRIC
from benchmark_utils.reporting.views import LABELS


def machine_suffixes(comparison: Comparison) -> dict[str, str]:
    """Nothing for a single machine, else a letter each."""
    machines = comparison.machines
    if len(machines) == 1:
        return {machines[0]: ""}
    return {machine: ascii_uppercase[i % 26] * (1 + i // 26) for i, machine in enumerate(machines)}


def table(comparison: Comparison, target: float) -> pd.DataFrame:
    """Medians over seeds. A cost is inf if the target is not reached, and NaN if unknown."""
    rows = [_row(comparison, entry, target) for entry in comparison.entries()]
    found = pd.DataFrame(rows).astype({"rank": "Int64"})
    return found.drop(
        columns=[
            n
            for n in ("test_error", "refit_test_error", "detection_auc")
            if not any(curves.has(run, n) for run in comparison.runs)
        ]
    )


def _row(comparison: Comparison, entry: Entry, target: float) -> dict[str, Any]:
    is_ranked = entry in comparison.ranking and not entry.has_no_value

    def cost(name: str, machine: str | None = None) -> float:
        return curves.cost_to_reach(entry.on(machine), target, name) if is_ranked else math.nan

    def median_last(column: str) -> float:
        return float(np.median([run.last(column) for run in entry.runs]))

    low, _, high = curves.quartiles(entry.finals("value"))
    suffixes = machine_suffixes(comparison)
    status = _status(comparison, entry)
    values = {"value": entry.value, "value_low": low, "value_high": high}
    return {
        "rank": comparison.ranking.index(entry) + 1 if status == "ranked" else None,
        "solver": entry.solver,
        **(dict.fromkeys(values, math.nan) if entry.has_no_value else values),
        "status": status,
        "test_error": np.median(entry.finals("test_error")),
        "refit_test_error": np.median(entry.finals("refit_test_error")),
        "detection_auc": np.median(entry.finals("detection_auc")),
        "target": target,
        "calls_to_target": cost("oracle_calls"),
        **{f"seconds_to_target_{suffixes[m]}".rstrip("_"): cost("time", m) for m in suffixes},
        "diverged_seeds": sum(run.diverged for run in entry.runs),
        "seeds_without_value": sum(bool(run.value_failure) for run in entry.runs),
        "seeds": len(entry.runs),
        "oracle_calls": median_last("oracle_calls"),
        "state_bytes": median_last("state_bytes"),
        "tuned": comparison.is_tuned(entry),
        "settings_tried": max(
            len(comparison.settings[entry.solver]),
            sum(one.setting.base == entry.solver and not one.absence for one in comparison.tuning),
        ),
        "setting": entry.setting.listed(),
    }


def _status(comparison: Comparison, entry: Entry) -> str:
    if entry in comparison.unranked or entry.is_cut:
        return "cut" if entry.is_cut else "not comparable"
    return "no value" if entry.has_no_value else "ranked" if entry.value < math.inf else "diverged"


def readable(comparison: Comparison, numbers: pd.DataFrame) -> pd.DataFrame:
    """The columns for a paper, as text."""

    def shown(
        column: pd.Series, form: Callable[[float], str], infinite: str = "diverged"
    ) -> pd.Series:
        def text(number: float) -> str:
            if pd.isna(number):
                return "\N{EN DASH}"
            return form(number) if math.isfinite(number) else infinite

        return column.astype(float).map(text)

    is_gap = comparison.ranked_by == "suboptimality"
    value = partial(_number, digits=2 if is_gap else 5)
    spread = (numbers.value_high - numbers.value_low).where(numbers.seeds > 1)
    label = LABELS.get(comparison.ranked_by, "Value")
    columns = {
        "Rank": shown(numbers["rank"], "{:.0f}".format),
        "Solver": numbers.solver + numbers.tuned.map({False: " (not tuned)"}).fillna(""),
        label: shown(numbers.value, value),
        "Spread": shown(spread, partial(_number, digits=1), "\N{EN DASH}"),
    }
    columns["Rank"] = columns["Rank"].mask(numbers.status == "cut", "cut")
    if comparison.ranked_by != NO_METRIC:
        columns[label] = columns[label].mask(numbers.status == "no value", "not computed")
    # At the z that follows from x, where that is known: a solver may fit its own to f.
    for name in ("test_error", "refit_test_error"):
        if name in numbers and (
            name == "test_error" or numbers[name][numbers.value.notna()].notna().all()
        ):
            columns["Test error (%)"] = shown(100 * numbers[name], "{:.1f}".format)
    columns["Calls to target"] = shown(numbers.calls_to_target, "{:.1e}".format, "never")
    for name in numbers.filter(like="seconds_to_target").columns:
        machine = name.removeprefix("seconds_to_target").replace("_", " on ")
        columns[f"Seconds to target{machine}"] = shown(
            numbers[name], partial(_number, digits=2), "never"
        )
    columns["Diverged"] = numbers.diverged_seeds.astype(str) + "/" + numbers.seeds.astype(str)
    columns["State"] = shown(numbers.state_bytes, _size)
    return pd.DataFrame(columns)


def _number(number: float, digits: int) -> str:
    if number == 0:
        return "0"
    if not 1e-3 <= abs(number) < 1e5:
        return f"{number:.{digits - 1}e}"
    return f"{number:.{max(0, digits - 1 - math.floor(math.log10(abs(number))))}f}"


def _size(n_bytes: float) -> str:
    return EngFormatter("B")(float(f"{n_bytes:.2g}"))
