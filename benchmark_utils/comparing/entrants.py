"""The rows of a comparison, from the solvers that a user names."""

from collections.abc import Mapping, Sequence
from typing import Any

from benchmark_utils.bridge import components
from benchmark_utils.bridge.components import Reference
from benchmark_utils.parameters import InputError, first_setting
from benchmark_utils.tuning.choices import names_in, selection_of, widened
from benchmark_utils.tuning.config import Selection


def entrants(
    solvers: Sequence[Reference], vary: Mapping[str, Any], with_adam: bool
) -> list[Selection]:
    """Without `solvers`, all of the benchmark's. A broken one is kept, for its tuning to say so."""
    found = [one for solver in solvers for one in _rows(solver, with_adam)]
    if not solvers:
        files = components.files_by_name("Solver").values()
        rows = (one for file in files for one in _rows(file, with_adam))
        found = [one._replace(file=None) for one in rows]
    methods = [one.method for one in found]
    if twice := [method for method in methods if methods.count(method) > 1]:
        raise InputError(
            f"{twice[0]} is given twice, and a row is one method. Give its settings as one grid, "
            "or give each solver a name of its own."
        )
    return widened(found, vary)


def _rows(solver: Reference, with_adam: bool) -> list[Selection]:
    name, given = components.split_reference(solver)
    file = str(name) if str(name).endswith(".py") else None
    try:
        component = components.load_class(name, "Solver")
    except components.UnimportableError as error:
        return [Selection(error.component, file, [])]
    if component.__abstractmethods__:
        return [Selection(component, file, [])]
    variants = [given]
    is_free = "outer_optimizer" not in names_in(given)
    if with_adam and is_free and "outer_optimizer" in first_setting(component.parameters):
        variants = [given | {"outer_optimizer": optimizer} for optimizer in ("sgd", "adam")]
    return [row for one in variants for row in selection_of(component, one, file).by_method()]
