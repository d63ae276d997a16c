"""A solver has the same colour and marker in every figure."""

import zlib
from typing import NamedTuple

FAMILIES = {
    "Single loop": {
        "SOBA": "#1f77b4",
        "MA-SOBA": "#17becf",
        "FSLA": "#bcbd22",
        "NSBO": "#9467bd",
        "S-TFBO": "#8c564b",
    },
    "Variance reduction": {
        "SABA": "#d62728",
        "MA-SABA": "#f781bf",
        "SRBA": "#ff7f0e",
        "SPABA": "#b8860b",
        "VRBO": "#5254a3",
    },
    "Inner loops": {
        "AmIGO": "#2ca02c",
        "StocBiO": "#006d77",
        "BSA": "#c994c7",
        "TTSA": "#6baed6",
        "MRBO": "#a50f15",
        "SUSTAIN": "#fdae6b",
    },
    "Full batch, second order": {
        "AID": "#08306b",
        "HOAG": "#c51b7d",
        "LancBiO": "#66c2a5",
        "ITD": "#e6ab02",
    },
    "Hessian-free": {
        "F2SA": "#7f3b08",
        "F2BA": "#4daf9a",
        "BOME": "#fb6a4a",
        "MEHA": "#807dba",
        "PZOBO": "#637939",
        "Optuna": "#3182bd",
    },
}
COLOURS = {name: colour for members in FAMILIES.values() for name, colour in members.items()}
MARKERS = "os^Dv<>pPXh"
# Dark, so that a user's own solvers stand out from the shipped ones.
OTHER_COLOURS = ("#000000", "#3f007d", "#67000d", "#00441b", "#252525")


class Style(NamedTuple):
    colour: str
    marker: str


def is_shipped(solver: str) -> bool:
    return solver in COLOURS


def style_of(solver: str) -> Style:
    if is_shipped(solver):
        return Style(COLOURS[solver], MARKERS[list(COLOURS).index(solver) % len(MARKERS)])
    code = zlib.crc32(solver.encode())
    return Style(OTHER_COLOURS[code % len(OTHER_COLOURS)], MARKERS[code % len(MARKERS)])
