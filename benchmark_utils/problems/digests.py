"""Tell whether two traces of a function would compute the same."""

import hashlib
import re
from collections.abc import Iterator
from typing import Any

import jax

from benchmark_utils.problems.problem import as_numpy


def trace_digest(jaxpr: Any) -> str:
    """The same in every process, and whatever the functions on the way are called."""
    digest = hashlib.sha256(_anonymous(str(jaxpr)).encode())
    for constant in constants(jaxpr):
        digest.update(as_numpy(constant).tobytes())
    return digest.hexdigest()


def calls_python(jaxpr: Any) -> bool:
    """Then its trace does not say all that it computes."""
    return any(one.primitive.name in ("pure_callback", "io_callback") for one in _equations(jaxpr))


def _equations(jaxpr: Any) -> Iterator[Any]:
    for equation in getattr(jaxpr, "eqns", ()):
        yield equation
        for parameter in jax.tree.leaves(equation.params):
            yield from _equations(parameter)


def _anonymous(text: str) -> str:
    return " ".join(re.sub(r" at 0x\w+|\b(name|jvp|fwd|bwd)=[\w.<>]+", "", text).split())


def constants(jaxpr: Any) -> Iterator[Any]:
    """The text of a trace leaves out the arrays that the function closed over."""
    yield from getattr(jaxpr, "consts", ())
    for equation in getattr(jaxpr, "eqns", ()):
        yield from (atom.val for atom in equation.invars if hasattr(atom, "val"))
        for parameter in jax.tree.leaves(equation.params):
            yield from constants(parameter)
