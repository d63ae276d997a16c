from typing import Any

import numpy as np
import pandas as pd
from benchopt import BasePlot

from benchmark_utils.reporting import leaderboard
from benchmark_utils.reporting.benchopt_page import comparisons, inert, problems
from benchmark_utils.reporting.names import differing
from benchmark_utils.reporting.notes import notes_on

# The page rounds whatever reads as a number to four decimals, and 1e-9 to 0.
NOT_A_NUMBER = "\N{WORD JOINER}"
# It also lets its sorting arrows cover the end of a header.
PADDING = "\N{NO-BREAK SPACE}" * 4


class Plot(BasePlot):
    """Each solver at its best setting: medians over seeds."""

    name = "Leaderboard"
    type = "table"
    options = {"problem": problems}

    def plot(self, df: pd.DataFrame, problem: str) -> list[list[Any]]:
        table = self._table(df, problem).map(inert)
        table.iloc[:, 2:4] += NOT_A_NUMBER  # The value and its spread.
        table["Solver"] += np.where(table["Rank"] == "cut", " (cut)", "")
        return [[place, *row[1:]] for place, row in enumerate(table.to_numpy(), 1)]

    def get_metadata(self, df: pd.DataFrame, problem: str) -> dict[str, Any]:
        comparison = comparisons(df)[problem]
        title = f"{comparison.title}. The target is a value of {comparison.default_target:g}."
        return {
            "title": inert("\n".join([title, *notes_on(comparison)])),
            "columns": [name + PADDING for name in ["Row", *self._table(df, problem).columns[1:]]],
        }

    def _table(self, df: pd.DataFrame, problem: str) -> pd.DataFrame:
        comparison = comparisons(df)[problem]
        numbers = leaderboard.table(comparison, comparison.default_target)
        steps = [
            entry.setting.listed(
                differing(one.setting for one in comparison.settings[entry.solver])
            )
            for entry in comparison.entries()
        ]
        text = leaderboard.readable(comparison, numbers)
        return text.assign(**{"Best setting": steps}) if any(steps) else text
