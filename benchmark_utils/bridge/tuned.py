"""Whether a run of `benchopt run` has a setting that a tuning chose."""

import csv
import json
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from benchmark_utils.bridge import internals
from benchmark_utils.text import from_csv_cell

NAMES = ("dataset_name", "objective_name", "solver")


def is_tuned(run: internals.PlannedRun, config: Path | None) -> bool:
    """By the tuning record that lies beside the config."""
    if config is None or not (record := config.with_suffix(".csv")).is_file():
        return False
    names = str(run.dataset), str(run.objective), run.solver.name
    given = json.loads(json.dumps(internals.parameters_of(run.solver), default=str))
    winners = _winners(record.read_bytes())
    return any(found == names and given | setting == given for found, setting in winners)


@lru_cache(maxsize=1)
def _winners(record: bytes) -> list[tuple[tuple[str, ...], dict[str, Any]]]:
    with suppress(ValueError, KeyError, TypeError, csv.Error):  # It is some other table.
        return [
            (tuple(from_csv_cell(row[name]) for name in NAMES), json.loads(row["setting"]))
            for row in csv.DictReader(record.decode("utf-8-sig").splitlines(keepends=True))
            if row["status"] == "best"
        ]
    return []
