"""Develop, tune and compare bilevel solvers from Python. docs/python.md is the guide.

>>> import bilevel_bench as bb
>>> task = bb.load_task("breast_cancer")
>>> result = bb.solve(task, "SABA", step_size=0.03, max_calls=10**6)
>>> round(result.value, 1)
0.1
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from bilevel_bench import importing

if TYPE_CHECKING:
    from bilevel_bench.public import *  # noqa: F403

importing.open_benchmark()


def __getattr__(name: str) -> Any:
    """JAX is imported at the first use, so that a command can first choose its benchmark."""
    if name == "__all__" or not (name.startswith("_") or find_spec(f"{__name__}.{name}")):
        with importing.own_modules():
            public = import_module("bilevel_bench.public")
        if name == "__all__" or name in public.__all__:
            return getattr(public, name)
    raise AttributeError(f"module 'bilevel_bench' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__getattr__("__all__"))
