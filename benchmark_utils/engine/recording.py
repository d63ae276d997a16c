"""From what a solver reports to the rows of its curve, and to its result."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import pandas as pd

from benchmark_utils.engine.budget import Budget
from benchmark_utils.parameters import InputError
from benchmark_utils.problems.evaluation import Evaluator
from benchmark_utils.problems.problem import PyTree, is_key

Row = dict[str, Any]
# Columns that are added to a row after its metrics, here or by benchopt.
LATER_COLUMNS = ("time", "backend", "stop_reason", "name", "value_failure")
SOLVED_COLUMNS = ("value_func", "grad_norm_sq", "inner_distance", "retrained_loss")
# Costly values are spread evenly over this many powers of ten, up to the budget.
DECADES = 2.5


def measure(
    evaluate: Callable[[PyTree, PyTree], Row],
    inner_var: PyTree,
    outer_var: PyTree,
    diagnostics: Mapping[str, Any] | None = None,
    **counters: Any,
) -> Row:
    """The metrics and counters of a solver's `get_result`, as Python numbers."""
    metrics: Row = evaluate(inner_var, outer_var)
    row = metrics | {
        k: np.asarray(count).item() for k, count in counters.items() if k not in metrics
    }
    for name, number in (diagnostics or {}).items():
        if name in row or name in LATER_COLUMNS + SOLVED_COLUMNS:
            raise InputError(f"diagnostics returns {name!r}, which is a column already; rename it.")
        if np.size(number) != 1 or np.asarray(number).dtype.kind not in "biuf":
            raise InputError(f"diagnostics must return numbers, but {name!r} is {number!r:.80}.")
        row[name] = np.asarray(number).item()
    return row


def on_host(arrays: PyTree) -> PyTree:
    """Copies in NumPy, which keep their precision and outlive the run's own memory."""
    return jax.tree.map(lambda leaf: leaf.copy() if is_key(leaf) else np.array(leaf), arrays)


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """A finished run.

    solver: its name and parameters.
    z, x: the last iterates, as NumPy arrays in the structure of the start.
    curve: one row per evaluation, with the columns of a result file less their prefix.
    """

    solver: str
    z: PyTree
    x: PyTree
    curve: pd.DataFrame

    @property
    def value(self) -> float:
        """The last `value` of the curve: what solvers are ranked by. NaN if it failed."""
        return float(self.curve["value"].iloc[-1])

    @property
    def stop_reason(self) -> str:
        """The limit that ended the run, or "diverged"."""
        return str(self.curve["stop_reason"].iloc[-1])

    @property
    def value_failure(self) -> str | None:
        """Why the last `value` could not be computed, if so."""
        cause = self.curve.iloc[-1].get("value_failure")
        return cause if isinstance(cause, str) else None

    def __repr__(self) -> str:
        first, last = self.curve.iloc[0], self.curve.iloc[-1].to_dict()
        failure = f"; no value, because {self.value_failure}" if self.value_failure else ""
        return (
            f"<Result of {self.solver}: value {first['value']:.6g} -> {self.value:.6g} after "
            f"{describe_cost(last)}; stopped by {self.stop_reason}{failure}>"
        )


def describe_cost(row: Mapping[Any, Any]) -> str:
    calls = f", {row['oracle_calls']:,} oracle calls" if "oracle_calls" in row else ""
    return f"{row['iterations']:,} iterations{calls} and {row['time']:.2g} s"


class Recorder:
    """Builds a curve, and says when it is complete."""

    def __init__(self, evaluate: Evaluator, budget: Budget) -> None:
        self.rows: list[Row] = []
        self._evaluate, self._budget = evaluate, budget
        self._first_effort = 0.0  # The value of the start is owed, as the last one is.

    def record(self, reported: Mapping[str, Any], iterations: float, **columns: Any) -> Row:
        """`reported` is what `get_result` returns; `columns` has the time."""
        evaluate = self._evaluate
        row = {"iterations": iterations} | measure(evaluate.at_iterate, **reported) | columns
        self._iterates = on_host((reported["inner_var"], reported["outer_var"]))
        self.rows.append(row)
        self._is_complete = not evaluate.solves or bool(row["diverged"])
        if evaluate.is_thorough or self.stop_reason is not None:
            self.complete()
        elif not self._is_complete and (len(self.rows) == 1 or self._affords_value(row)):
            z, x = self._iterates
            row |= evaluate.at_x(z, x, gradient=False)
            if len(self.rows) == 1:
                self._first_effort = evaluate.effort
        return row

    def _affords_value(self, row: Row) -> bool:
        """By a count of work and not by a clock, so that a seed always gives the same curve."""
        share = 1 + math.log10(self._budget.progress(row) or 1e-300) / DECADES
        share = max(share, len(self.rows) / self._budget.max_evaluations)
        return self._evaluate.effort - self._first_effort < share

    def complete(self) -> None:
        """Give the latest row its value and its gradient, whatever they cost."""
        row = self.rows[-1]
        if not (self._is_complete or "value_failure" in row):
            row |= self._evaluate.at_x(*self._iterates)
        self._is_complete = True

    @property
    def stop_reason(self) -> str | None:
        budget, row = self._budget, self.rows[-1]
        reasons = {
            "diverged": row["diverged"],
            budget.reached(row): budget.reached(row),
            "max_evaluations": len(self.rows) > budget.max_evaluations,
            "timeout": time.time() >= budget.deadline,
        }
        return next((reason for reason, holds in reasons.items() if holds), None)

    @property
    def curve(self) -> pd.DataFrame:
        curve = pd.DataFrame(self.rows)
        leading = [name for name in ("iterations", "oracle_calls", "time") if name in curve]
        return curve[leading + [name for name in curve if name not in leading]]

    def result(self, solver: str, reason: str | None = None) -> Result:
        """`reason` is what ended the run, if its last row does not tell."""
        reason = "diverged" if self.rows[-1]["diverged"] else reason or self.stop_reason
        self.complete()
        reasons = [None] * (len(self.rows) - 1) + [reason or "the solver"]
        z, x = self._iterates
        return Result(solver, z, x, self.curve.assign(stop_reason=reasons))
