"""Keep users' names plain text in file names and spreadsheets."""

import re
from collections.abc import Iterable

import pandas as pd

MAX_STEM = 80
FORMULA_START = r"^(?=[=+\-@\t\r])"


def file_stems(names: Iterable[str]) -> list[str]:
    """Distinct, even where case is ignored, and without the dots at which benchopt cuts a name."""
    stems: dict[str, str] = {}
    for name in names:
        stem = base = re.sub(r"\W+", "_", name).strip("_")[:MAX_STEM] or "unnamed"
        count = 1
        while stem.lower() in stems:
            count += 1
            stem = f"{base}_{count}"
        stems[stem.lower()] = stem
    return list(stems.values())


def as_csv(table: pd.DataFrame) -> str:
    """An apostrophe goes before text that a spreadsheet would run as a formula."""
    guarded = table.map(
        lambda cell: re.sub(FORMULA_START, "'", cell) if isinstance(cell, str) else cell
    )
    return str(guarded.to_csv(index=False, lineterminator="\n"))


def from_csv_cell(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and re.match(FORMULA_START, cell[1:]) else cell
