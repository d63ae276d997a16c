"""A problem together with what only the Objective may see: held-out data and truths."""

import hashlib
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import jax
import numpy as np

from benchmark_utils.parameters import InputError
from benchmark_utils.problems.precision import precision
from benchmark_utils.problems.problem import FiniteSum, Problem, PyTree, n_entries

# Exact metrics are on by default up to this many samples times inner variables.
CHEAP_SIZE = 5_000_000

Metrics = dict[str, float]


@dataclass(frozen=True, eq=False, repr=False)
class Task:
    """A problem, and how to measure progress on it. Its arrays are NumPy's, and floats are float64.

    strongly_convex: g is strongly convex in z, so that exact metrics have a meaning.
    averages: metrics that are means over samples at the iterate, such as error rates.
    metrics: (z, x) -> further metrics, in NumPy. Bind its arrays by `with_constants`,
        so that the cache notices when they change.
    closed_form: `metrics` gives the exact metrics, so nothing needs solving.
    saved: arrays to store beside the final iterates, which help to read them.
    name: the dataset's, with its parameters.
    """

    problem: Problem
    strongly_convex: bool = False
    averages: dict[str, FiniteSum] = field(default_factory=dict)
    metrics: Callable[[PyTree, PyTree], Metrics] | None = None
    closed_form: bool = False
    saved: dict[str, np.ndarray] = field(default_factory=dict)
    name: str = ""
    _on_device: dict[Hashable, tuple[Problem, dict[str, FiniteSum]]] = field(
        default_factory=dict, init=False, repr=False
    )

    def __post_init__(self) -> None:
        if not isinstance(self.problem, Problem):
            raise InputError(f"a Task needs a Problem, not a {type(self.problem).__name__}.")
        for name in ("inner_var0", "outer_var0"):
            _require_floats(name, getattr(self.problem, name))

    def __repr__(self) -> str:
        problem = self.problem
        return (
            f"<Task{self.name and ' '}{self.name}: z has {n_entries(problem.inner_var0):,} entries "
            f"and x has {n_entries(problem.outer_var0):,}; g has {problem.inner.n_samples:,} "
            f"samples and f has {problem.outer.n_samples:,}>"
        )

    def __getstate__(self) -> dict[str, Any]:
        """Without the arrays on the device, which would come back in JAX's default precision."""
        return {one.name: getattr(self, one.name) for one in fields(self)} | {"_on_device": {}}

    def notice_edits(self) -> None:
        """Drop the copies of its arrays if one of them was edited in place since the last call."""
        if vars(self).pop("digest", None) != self.digest:
            self._on_device.clear()
            vars(self).pop("for_tuning", None)

    @property
    def is_cheap(self) -> bool:
        size = self.problem.inner.n_samples * n_entries(self.problem.inner_var0)
        return size <= CHEAP_SIZE

    @cached_property
    def for_tuning(self) -> "Task":
        """Without the metrics that `value` does not need, so that no test data is read."""
        return replace(self, averages={}, metrics=self.metrics if self.closed_form else None)

    def on_device(self, dtype: str) -> tuple[Problem, dict[str, FiniteSum]]:
        """The problem and the averages as JAX arrays, made once for all runs."""
        key = dtype, jax.default_device.value
        if key not in self._on_device:
            copies: dict[int, jax.Array] = {}

            def copy(leaf: PyTree) -> jax.Array:
                if id(leaf) not in copies:  # Metrics share their data with the problem.
                    is_float = np.issubdtype(np.asarray(leaf).dtype, np.floating)
                    copies[id(leaf)] = jax.device_put(np.array(leaf, dtype if is_float else None))
                return copies[id(leaf)]

            # A start written as 0 or -2 is a float all the same.
            start = self.problem.inner_var0, self.problem.outer_var0
            z, x = jax.tree.map(lambda leaf: np.asarray(leaf, float), start)
            problem = replace(self.problem, inner_var0=z, outer_var0=x)
            with precision(dtype):
                self._on_device[key] = jax.tree.map(copy, (problem, self.averages))
        return self._on_device[key]

    @cached_property
    def digest(self) -> str:
        """A hash of all the arrays."""
        digest = hashlib.sha256()
        leaves = jax.tree.leaves((self.problem, self.averages, self.metrics, self.saved))
        for leaf in {id(leaf): leaf for leaf in leaves if not callable(leaf)}.values():
            array = np.ascontiguousarray(leaf)
            digest.update(f"{array.dtype}{array.shape}".encode())
            digest.update(array.data)
        return digest.hexdigest()


def _require_floats(name: str, variable: PyTree) -> None:
    leaves = jax.tree.leaves_with_path(variable)
    if not leaves:
        raise InputError(f"{name} holds no array; it must be the start of a variable.")
    for path, leaf in leaves:
        is_number = isinstance(leaf, int | float) and not isinstance(leaf, bool)
        dtype = getattr(leaf, "dtype", None)
        if not (is_number or (dtype is not None and jax.dtypes.issubdtype(dtype, np.floating))):
            found = f"has the type {type(leaf).__name__}" if dtype is None else f"holds {dtype}"
            raise InputError(
                f"{name}{jax.tree_util.keystr(path)} {found}, but solvers move every leaf of z "
                "and x, so each must hold real floats. Convert it or, if it is a constant, give "
                "it to the loss instead."
            )
