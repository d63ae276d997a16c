"""A solver's search space on one problem: from points, which count rungs, to settings."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from benchmark_utils.engine import axes
from benchmark_utils.engine.axes import SearchAxis
from benchmark_utils.engine.scales import Scales
from benchmark_utils.parameters import InputError
from benchmark_utils.tuning.config import Selection, Setting, identity, standard_form
from benchmark_utils.tuning.grid import is_number, varying

# The rungs of each axis above its guess.
Point = dict[str, int]
# How far a ladder goes each way: a factor of a billion or more, or of 256 for a tied step.
REACH, TIED_REACH = 60, 8
# A decay_scale of this many times a run's iterations leaves its steps as good as constant.
CONSTANT = 30
FIRST_STRIDES = {"inner": 2, "outer": 4, "list": 1}
OTHER_STRIDE = 2


class Lattice:
    """`settings` has those that were asked for so far, and gives them their index."""

    def __init__(
        self,
        solver: Selection,
        estimate: Callable[[Setting], Scales],
        count_iterations: Callable[[Setting], int],
    ) -> None:
        assert solver.space is not None
        self._solver, self._space = solver.component, solver.space
        self._base = {k: v for k, v in solver.settings[0].items() if k != "random_state"}
        self.settings: list[Setting] = []
        self._indices: dict[str, int] = {}
        self._steps = {name: axis for name, axis in self._space.items() if axes.is_step(axis)}
        # A step that is not searched stays where "auto" puts it.
        instance = self._solver.get_instance(**self._base)
        automatic: dict[str, SearchAxis] = getattr(instance, "automatic", dict)()
        self._steps |= {name: automatic[name] for name in automatic.keys() - self._space.keys()}
        self._scales = estimate(self._base) if self._steps else Scales(1.0, 1.0, 1.0)
        self._lay_out(iterations=1)
        self.iterations = count_iterations(self._setting(self.origin))
        self._lay_out(self.iterations)

    def __len__(self) -> int:
        return len(self.settings)

    @property
    def varying(self) -> list[str]:
        return list(dict.fromkeys([*self._space, *self._steps, *varying(self.settings)]))

    @property
    def origin(self) -> Point:
        return dict.fromkeys(self._space, 0)

    def kind(self, name: str) -> str:
        axis = self._space[name]
        return axis.kind if isinstance(axis, SearchAxis) else "list"

    def index(self, point: Point) -> int | None:
        """None if the solver refuses that setting."""
        try:
            setting = self._setting(point)
        except InputError:
            return None
        if (key := identity(setting)) not in self._indices:
            self._indices[key] = len(self.settings)
            self.settings.append(setting)
        return self._indices[key]

    def first_stride(self, name: str) -> int:
        return FIRST_STRIDES.get(self.kind(name), OTHER_STRIDE)

    def is_ordered(self, name: str) -> bool:
        return all(map(is_number, self._ladders[name].values()))

    def neighbours(self, point: Point, name: str, stride: int) -> list[Point]:
        """Each way along the axis or, if its values have no order, at all the others."""
        others = [rung - point[name] for rung in self._ladders[name]]
        moves = (-stride, stride) if self.is_ordered(name) else others
        return [self.along(point, name, move) for move in moves]

    def along(self, point: Point, name: str, rungs: int) -> Point:
        """A larger count makes fewer and better iterations, so the step on x grows with it."""
        moved = self._shifted(point, {name: rungs})
        before, after = (self._ladders[name][one[name]] for one in (point, moved))
        if name in self._steps or not all(type(n) is int and n > 0 for n in (before, after)):
            return moved
        return self.scaled(moved, outer=round(math.log2(after / before)))

    def scaled(self, point: Point, **rungs_by_kind: int) -> Point:
        return self._shifted(point, {n: rungs_by_kind.get(self.kind(n), 0) for n in point})

    def is_as_bold(self, point: Point, other: Point) -> bool:
        """Whether no step of `point` is shorter, nor its step on x shorter beside that on z."""
        rise = {name: point[name] - other[name] for name in point}
        least = {"inner": 0, "times": 0, "decay": 0, "outer": rise.get("step_size", 0)}
        return all(
            rise[name] >= least[self.kind(name)] if self.kind(name) in least else not rise[name]
            for name in point
        )

    def _shifted(self, point: Point, moves: Mapping[str, int]) -> Point:
        return point | {
            name: min(max(point[name] + rungs, min(self._ladders[name])), max(self._ladders[name]))
            for name, rungs in moves.items()
        }

    def _lay_out(self, iterations: int) -> None:
        self._ladders = {
            name: _ladder(axis, self._base[name], iterations) for name, axis in self._space.items()
        }

    def _setting(self, point: Point) -> Setting:
        setting = self._base | {name: self._ladders[name][point[name]] for name in point}
        setting = axes.with_steps(setting, self._steps, self._scales, point)
        for name, axis in self._space.items():
            if self.kind(name) == "times":
                unit = setting[axis.of] / (setting[axis.per] if axis.per else 1)
                setting[name] = axes.rounded(setting[name] * unit)
        checked = standard_form(self._solver, setting)
        return {name: checked[name] for name in setting}


def _ladder(axis: Any, default: Any, iterations: int) -> dict[int, Any]:
    """By rung. That of a step holds the rungs themselves, and that of a tied step its factors."""
    if not isinstance(axis, SearchAxis):
        if all(map(is_number, axis)):
            values = sorted(set(axis))
            return _from(values, default if default in values else values[len(values) // 2])
        return dict(enumerate(axis))
    if axes.is_step(axis):
        return {rung: rung for rung in range(-REACH, REACH + 1)}
    if axis.kind == "decay":
        centre = axis.rung ** round(math.log(iterations, axis.rung))
        axis = axis._replace(guess=centre, high=centre * CONSTANT)
    reach = TIED_REACH if axis.kind == "times" else REACH // 2
    values = [_value(axis, rung) for rung in range(-reach, reach + 1)]
    return _from(sorted(set(values)), values[reach])


def _from(values: list[Any], origin: Any) -> dict[int, Any]:
    return dict(enumerate(values, -values.index(origin)))


def _value(axis: SearchAxis, rung: int) -> float:
    size = abs(axis.guess) * axis.rung**rung
    if axis.kind == "weight":  # The odds double.
        size /= size + 1 - axis.guess
    size = min(max(size, axis.low), axis.high)
    if axis.kind == "weight" and size > 0.5:
        return round(1 - float(f"{1 - size:.2g}"), 12)
    value = math.copysign(size, axis.guess)
    return round(value) if axis.kind == "count" else axes.rounded(value)
