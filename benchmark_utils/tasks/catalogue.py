"""The tasks that labelled data can be turned into. Each is one module of this package, with:

from_splits(splits, choices, rng, **parameters) -> Task
DEFAULTS: for the task, and for "MODEL TASK" where a model differs, the parameters that it takes
    and what None stands for in them.
PARAMETERS, RULES: the default of each of those parameters, and its rule.
TAKES_REAL_TARGETS: True if it also does regression.
"""

import pkgutil
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple


class Choices(NamedTuple):
    """What a dataset chooses for any task."""

    model: str
    random_start: bool


@cache
def labelled_tasks() -> dict[str, ModuleType]:
    names = (found.name for found in pkgutil.iter_modules([str(Path(__file__).parent)]))
    modules = {name: import_module(f"{__package__}.{name}") for name in names}
    return {name: module for name, module in modules.items() if hasattr(module, "from_splits")}


def merged(table: str) -> dict[str, Any]:
    """The entries of all tasks' tables of this name."""
    tables = (getattr(module, table, {}) for module in labelled_tasks().values())
    return {name: value for entries in tables for name, value in entries.items()}
