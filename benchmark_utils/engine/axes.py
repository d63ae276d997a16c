"""The axes of a solver's `search_space`. Each is a ladder of values around a guess.

search_space = {
    "step_size": axes.inner_step(0.5),
    "outer_ratio": axes.outer_step(0.003),
    "n_inner_steps": axes.around(10, low=1),
    "sampling": ["iid", "reshuffle"],
}
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from benchmark_utils.engine.scales import Scales
from benchmark_utils.parameters import POSITIVE, InputError, convert

__all__ = ["around", "decay_scale", "inner_step", "outer_step", "times", "weight"]

# The parameters that may be AUTO.
STEPS = ("step_size", "outer_ratio", "step_size_outer")
# The ratio between two rungs, by kind of axis.
RUNGS = {"inner": 2**0.5, "outer": 2**0.5, "decay": 10**0.5, "count": 3**0.5}
OTHER_RUNGS = 2.0
# Adam takes a full step however small or noisy the hypergradient is.
ADAM_CAUTION = 0.1
# A step on x that decays starts higher, so as to be near its guess at this iteration.
DECAYED_BY = 3000


class SearchAxis(NamedTuple):
    kind: str
    guess: float
    low: float = 0.0
    high: float = math.inf
    of: str = ""
    per: str = ""

    @property
    def rung(self) -> float:
        return RUNGS.get(self.kind, OTHER_RUNGS)


def inner_step(factor: float = 0.5) -> SearchAxis:
    """A step on z or v, from `factor` over the curvature of g."""
    return SearchAxis("inner", convert("factor", factor, POSITIVE))


def outer_step(factor: float) -> SearchAxis:
    """A step on x, from one that moves x by `factor` times its size in the first iteration.

    For the parameter `outer_ratio`, the value is `step_size` over that step.
    """
    return SearchAxis("outer", convert("factor", factor, POSITIVE))


def times(name: str, factor: float = 1.0, per: str = "") -> SearchAxis:
    """From `factor` times the parameter `name`, divided by the parameter `per` if it is given."""
    return SearchAxis("times", convert("factor", factor, POSITIVE), of=name, per=per)


def decay_scale() -> SearchAxis:
    """From about the iterations of a run, down to 1 and up to steps that hardly decay."""
    return SearchAxis("decay", 1.0, low=1.0)


def around(guess: float, low: float = 0.0, high: float = math.inf) -> SearchAxis:
    """Multiples of the guess between two bounds. They are integers if the guess is one."""
    kind = "count" if isinstance(guess, int) else "number"
    if not (math.isfinite(guess) and guess != 0 and low <= abs(guess) <= high):
        raise InputError(f"around({guess!r}) needs a guess within its bounds that is not zero.")
    return SearchAxis(kind, guess, low, high)


def weight(guess: float) -> SearchAxis:
    """A number between 0 and 1 whose distance from 1 matters too, such as a momentum of 0.9."""
    if not 0 < guess < 1:
        raise InputError(f"weight({guess!r}) needs a guess between 0 and 1.")
    return SearchAxis("weight", guess, 1e-4, 1 - 1e-4)


def is_step(axis: Any) -> bool:
    return isinstance(axis, SearchAxis) and axis.kind in ("inner", "outer")


def step_at(axis: SearchAxis, scales: Scales, setting: Mapping[str, Any], rungs: int = 0) -> float:
    """On a ladder that is the same for all problems, so that rounding in an estimate is lost."""
    unit = 1 / scales.curvature
    if axis.kind == "outer":
        is_adam = setting.get("outer_optimizer") == "adam"
        unit = ADAM_CAUTION * scales.outer_move if is_adam else scales.outer_step
        unit *= math.sqrt(1 + DECAYED_BY / setting.get("decay_scale", math.inf))
    return float(axis.rung ** (round(math.log(axis.guess * unit, axis.rung)) + rungs))


def with_steps(
    setting: Mapping[str, Any],
    space: Mapping[str, SearchAxis],
    scales: Scales,
    rungs: Mapping[str, int],
) -> dict[str, Any]:
    """The setting, with the steps that `space` names at so many rungs from their guesses."""
    steps = {n: step_at(axis, scales, setting, rungs.get(n, 0)) for n, axis in space.items()}
    if "outer_ratio" in steps and space["outer_ratio"].kind == "outer":
        steps["outer_ratio"] = {**setting, **steps}.get("step_size", 1.0) / steps["outer_ratio"]
    return {**setting, **{name: rounded(step) for name, step in steps.items()}}


def rounded(number: float) -> float:
    return float(f"{number:.3g}")


def guessed_space(defaults: Mapping[str, Any]) -> dict[str, Any]:
    """An axis for each step and each other float."""
    guessed = {name: _axis_like(name, defaults) for name in defaults}
    return {name: axis for name, axis in guessed.items() if axis}


def checked_space(declared: Any, defaults: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(declared, Mapping):
        raise InputError("search_space must be a dict from names of parameters to axes or lists.")
    for name, axis in declared.items():
        named = (name, axis.of, axis.per) if isinstance(axis, SearchAxis) else (name,)
        if unknown := [one for one in named if one and one not in defaults]:
            raise InputError(f"search_space names {unknown[0]!r}, which is not a parameter.")
        if not (isinstance(axis, list | tuple) and len(axis)):
            raise InputError(f"search_space[{name!r}] must be an axis or a list of values.")
    return dict(declared)


def step_axis(name: str, defaults: Mapping[str, Any]) -> SearchAxis:
    """For a step that the solver's space does not describe."""
    if name == "step_size":
        return inner_step()
    return outer_step(0.003 if "batch_size" in defaults else 0.1)


def _axis_like(name: str, defaults: Mapping[str, Any]) -> SearchAxis | None:
    default = defaults[name]
    if name in STEPS:
        return step_axis(name, defaults)
    if name == "decay_scale":
        return decay_scale()
    if not isinstance(default, float) or default == 0 or not math.isfinite(default):
        return None
    return weight(default) if 0.8 <= default < 0.9999 else around(default)
