"""Tell whether two traces of a function would compute the same."""

import hashlib
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from benchmark_utils.problems.problem import is_key


def trace_digest(jaxpr: Any) -> str:
    digest = hashlib.sha256(str(jaxpr).encode())
    for constant in _constants(jaxpr):
        digest.update(
            np.asarray(jax.random.key_data(constant) if is_key(constant) else constant).tobytes()
        )
    return digest.hexdigest()


def _constants(jaxpr: Any) -> Iterator[Any]:
    """The text of a trace leaves out the arrays that the function closed over."""
    yield from getattr(jaxpr, "consts", ())
    for equation in getattr(jaxpr, "eqns", ()):
        yield from (atom.val for atom in equation.invars if hasattr(atom, "val"))
        for parameter in jax.tree.leaves(equation.params):
            yield from _constants(parameter)
