"""What the plots in benchopt's own HTML report share."""

import weakref

import pandas as pd

from benchmark_utils.reporting.aggregate import Comparison, compare
from benchmark_utils.reporting.runs import runs_in

# That page puts names into HTML and scripts as they are, so these become their look-alikes.
LOOK_ALIKES = str.maketrans("<>&\"'$\\", "\u2039\u203a\uff06\u2033\u2032\uff04\u2216")

# By the id of the frame: benchopt passes the same one for every combination of options.
_comparisons: dict[int, dict[str, Comparison]] = {}


def inert(text: str) -> str:
    return text.translate(LOOK_ALIKES)


def option(text: str) -> str:
    """An option also names a PDF, whose name benchopt would cut at a dot."""
    return inert(text).replace(".", "\N{ONE DOT LEADER}").replace("/", "\N{DIVISION SLASH}")


def comparisons(frame: pd.DataFrame) -> dict[str, Comparison]:
    if id(frame) not in _comparisons:
        found = compare(list(runs_in(frame)))
        _comparisons[id(frame)] = {option(comparison.title): comparison for comparison in found}
        weakref.finalize(frame, _comparisons.pop, id(frame))
    return _comparisons[id(frame)]


def problems(frame: pd.DataFrame) -> list[str]:
    return list(comparisons(frame))
