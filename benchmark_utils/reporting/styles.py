"""Each solver's colour, marker and family.

A baseline, which is a solver with stored reference results, looks the same in every report. The
user's own solvers get dark colours and markers of their own, which stand out.
"""

import colorsys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import chain, count, cycle, pairwise
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from matplotlib.colors import to_hex

from benchmark_utils.bridge.components import files_by_name, load_class
from benchmark_utils.bridge.internals import ROOT
from benchmark_utils.parameters import InputError
from benchmark_utils.ranking import WITH_ADAM
from benchmark_utils.reporting.names import Name
from benchmark_utils.reporting.runs import RecordedRun

# Neighbours differ the most, because they go to the members of one family.
COLOURS = """
    #08306b #c51b7d #e6ab02 #66c2a5 #fb6a4a #4daf9a #7f3b08 #807dba #3182bd #637939 #2ca02c #c994c7
    #a50f15 #006d77 #fdae6b #6baed6 #bcbd22 #17becf #9467bd #8c564b #1f77b4 #f781bf #d62728 #b8860b
    #ff7f0e #5254a3
""".split()  # noqa: SIM905
OWN_COLOURS = ["#000000", "#6a00a8", "#00441b", "#67000d", "#0000b3"]
MARKERS, OWN_MARKERS = "os^Dv<>pPXh", "*dH8"
ALL_MARKERS = MARKERS + OWN_MARKERS
GOLDEN_ANGLE = (3 - 5**0.5) / 2


class Style(NamedTuple):
    colour: str
    marker: str
    family: str
    is_own: bool


def styles_of(runs: list[RecordedRun]) -> dict[str, Style]:
    recorded = {run.solver: run.details["family"] for run in runs if _has_family(run)}
    known, files = _baseline_styles(), files_by_name("Solver")
    own = sorted({run.solver for run in runs} - known.keys())
    looks = zip(own, _colours(OWN_COLOURS, 0.45), cycle(OWN_MARKERS + MARKERS), strict=False)
    return known | {
        name: Style(
            colour,
            marker,
            recorded.get(name) or _declared_family(files.get(name.removesuffix(WITH_ADAM))),
            True,
        )
        for name, colour, marker in looks
    }


@cache
def baselines() -> frozenset[str]:
    tables = (
        pd.read_parquet(file, columns=["solver_name"]) for file in ROOT.glob("results/*.parquet")
    )
    return frozenset(Name.parse(name).base for one in tables for name in one.solver_name.unique())


@cache
def _baseline_styles() -> dict[str, Style]:
    files = files_by_name("Solver")
    ordered = sorted(
        (_declared_family(files.get(name)), name.lower(), name) for name in baselines()
    )
    looks = zip(ordered, _colours(COLOURS, 0.8), cycle(MARKERS), strict=False)
    plain = {
        name: Style(colour, marker, family, False) for (family, _, name), colour, marker in looks
    }
    # With Adam, a baseline keeps its colour and takes the next marker.
    following = dict(pairwise(MARKERS + MARKERS[0]))
    return plain | {
        name + WITH_ADAM: style._replace(marker=following[style.marker])
        for name, style in plain.items()
    }


def _has_family(run: RecordedRun) -> bool:
    return isinstance(run.details.get("family"), str)


def _declared_family(file: Path | None) -> str:
    with suppress(InputError):  # A solver that cannot be imported still has its results.
        return (file and getattr(load_class(file, "Solver"), "family", None)) or ""
    return ""


def _colours(chosen: Iterable[str], brightness: float) -> Iterator[str]:
    """The chosen ones, then hues that keep as far apart as they can."""
    hues = (step * GOLDEN_ANGLE % 1 for step in count(1))
    return chain(chosen, (to_hex(colorsys.hsv_to_rgb(hue, 0.85, brightness)) for hue in hues))
