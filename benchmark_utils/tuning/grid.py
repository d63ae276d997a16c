"""The settings of one solver as a lattice: its axes, neighbours and edges."""

from typing import Any, NamedTuple

import numpy as np

from benchmark_utils.parameters import InputError
from benchmark_utils.tuning.config import Setting, distinct, standard_form

# Moving both the same way changes the inner step and keeps the outer one.
DIAGONAL = ("step_size", "outer_ratio")


class Edge(NamedTuple):
    name: str
    value: float
    beyond: float


class Grid:
    """Settings are known by their index, which an extension keeps."""

    def __init__(self, solver: Any, settings: list[Setting]) -> None:
        self._solver, self.settings = solver, list(settings)

    def __len__(self) -> int:
        return len(self.settings)

    @property
    def varying(self) -> list[str]:
        return varying(self.settings)

    def axis(self, name: str) -> list[float]:
        return sorted({one[name] for one in self.settings if is_number(one[name])})

    def neighbours(self, index: int) -> list[int]:
        """One move away; in a grid with holes, the nearest settings."""
        moves = {name: self._moves(index, name) for name in self.varying}
        distances = np.zeros(len(self)) + sum(map(np.abs, moves.values()))
        if moves.keys() >= set(DIAGONAL):
            first, second = (moves[name] for name in DIAGONAL)
            distances -= (first * second > 0) * np.minimum(abs(first), abs(second))
        distances[index] = np.inf
        return np.flatnonzero((distances == distances.min()) & np.isfinite(distances)).tolist()

    def _moves(self, index: int, name: str) -> np.ndarray:
        places = {value: place for place, value in enumerate(self.axis(name))}
        origin = self.settings[index][name]
        return np.array(
            [
                places[value] - places[origin]
                if is_number(value) and is_number(origin)
                else int(repr(value) != repr(origin))
                for value in (setting[name] for setting in self.settings)
            ]
        )

    def edges(self, index: int) -> list[Edge]:
        """Where the setting ends an axis that could go on."""
        setting, edges = self.settings[index], []
        for name in self.varying:
            axis = self.axis(name)
            for last, before in (axis[:2], axis[:-3:-1]) if len(axis) > 1 else ():
                beyond = _continued(before, last)
                if setting[name] == last != beyond and self._allows(setting | {name: beyond}):
                    edges.append(Edge(name, last, beyond))
        return edges

    def extend(self, edge: Edge) -> None:
        """Add a layer of settings past the edge."""
        layer = [
            one | {edge.name: edge.beyond} for one in self.settings if one[edge.name] == edge.value
        ]
        self.settings = distinct(self.settings + list(filter(self._allows, layer)))

    def _allows(self, setting: Setting) -> bool:
        try:
            standard_form(self._solver, setting)
        except InputError:
            return False
        return True


def varying(settings: list[Setting]) -> list[str]:
    return [name for name in settings[0] if len({repr(one[name]) for one in settings}) > 1]


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _continued(before: float, last: float) -> float:
    """The next term: geometric where that has a meaning. Zero ends an axis."""
    beyond = last * last / before if last * before > 0 else last * 2
    if isinstance(last, int) and isinstance(before, int):
        return round(beyond) or last
    return float(f"{beyond:.3g}")
