"""From a solver and the parameters that a user gave it, to what is tuned."""

from collections.abc import Iterable, Mapping
from typing import Any

from benchmark_utils.bridge import components
from benchmark_utils.engine import axes
from benchmark_utils.parameters import InputError, first_setting, unknown_name
from benchmark_utils.tuning.config import Selection, Setting, distinct, expand, standard_form


def selection_of(
    component: Any, given: Mapping[str, Any], file: str | None = None, others: Iterable[str] = ()
) -> Selection:
    """A list among `given` makes a grid. Otherwise they are held, and the space is searched.

    `others` are the caller's own arguments, which a misspelt name may be nearer to.
    """
    names = names_in(given)
    components.require_known(component, names, others)
    settings = settings_of(component, given)
    if any(map(_is_list, given.values())):
        return Selection(component, file, settings)
    return _with_space(Selection(component, file, settings), held=names)


def _with_space(solver: Selection, held: Iterable[str] = ()) -> Selection:
    try:
        space = components.search_space_of(solver.component)
    except InputError as error:
        return solver._replace(fault=str(error))
    return solver._replace(space={name: space[name] for name in space if name not in held})


def searched(solvers: list[Selection]) -> list[Selection]:
    """Give those that a config names without a grid their search space."""
    return [
        _with_space(one._replace(settings=one.settings[:1], space=None))
        if one.space is not None and one.settings
        else one
        for one in solvers
    ]


def widened(solvers: list[Selection], vary: Mapping[str, Any]) -> list[Selection]:
    """With these axes in each solver that has the parameter and leaves it at its default.

    In a search space, None stands for multiples of that default.
    """
    if unfit := {"outer_optimizer", "random_state", "eval_freq"} & vary.keys():
        raise InputError(f"{min(unfit)} is not a choice within one method, so it cannot vary.")
    known = {name for one in solvers if one.settings for name in one.settings[0]}
    if known and (unknown := vary.keys() - known):
        raise unknown_name("parameter of these solvers named", min(unknown), known)
    for name, values in vary.items():
        solvers = [_widened(one, name, values) if _is_free(one, name) else one for one in solvers]
    return solvers


def _is_free(solver: Selection, name: str) -> bool:
    defaults = first_setting(solver.component.parameters) if solver.settings else {}
    if name not in defaults:
        return False
    default = standard_form(solver.component, defaults)[name]
    return name in (solver.space or ()) or all(one[name] == default for one in solver.settings)


def _widened(solver: Selection, name: str, values: Any) -> Selection:
    default = solver.settings[0][name]
    if values is None:
        if solver.space is None or type(default) not in (int, float) or not default:
            raise InputError(f"give the values of {name} to try, as a list.")
        axis = axes.around(default, low=1 if isinstance(default, int) else 0)
        return solver._replace(space=solver.space | {name: axis})
    values = [one[name] for one in settings_of(solver.component, {name: values})]
    if solver.space is not None:
        return solver._replace(space=solver.space | {name: values})
    return solver._replace(settings=[one | {name: v} for one in solver.settings for v in values])


def settings_of(component: Any, given: Mapping[str, Any]) -> list[Setting]:
    """Each combination of the given values, with the first default of every other parameter."""
    defaults, names = first_setting(component.parameters), names_in(given)
    grid = {name: [value] for name, value in defaults.items() if name not in names}
    grid |= {name: _as_list(values) for name, values in given.items()}
    try:
        return distinct(list(expand(component, grid)))
    except ValueError as error:
        raise InputError(str(error)) from error


def parsed_axes(texts: Iterable[str]) -> dict[str, Any]:
    """From words such as "batch_size" and "batch_size=[16,64]", for `vary`."""
    found: dict[str, Any] = {}
    for text in texts:
        found |= components.split_reference(f"vary[{text}]")[1] if "=" in text else {text: None}
    return found


def names_in(given: Iterable[str]) -> list[str]:
    """As in benchopt, a key "a, b" ties two parameters together."""
    return [name.strip() for key in given for name in key.split(",")]


def _as_list(given: Any) -> list[Any]:
    given = given.tolist() if hasattr(given, "tolist") else given
    return list(given) if _is_list(given) else [given]


def _is_list(given: Any) -> bool:
    return isinstance(given, list | tuple | range) or getattr(given, "ndim", 0) > 0
