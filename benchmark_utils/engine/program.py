"""Compile the loop ahead of time, once for all settings and data of the same shapes."""

import time
from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from typing import Any

import jax
import numpy as np
from jax.extend.core import jaxpr_as_fun

from benchmark_utils.engine import ledger, loop, one_kernel
from benchmark_utils.engine.loop import Inputs, Memory, Method
from benchmark_utils.engine.merge_products import merge_products
from benchmark_utils.problems.problem import PyTree

ORDERS = jax.ShapeDtypeStruct((ledger.SIZE + 3,), np.int32)
# Without this analysis, XLA copies much of the state at every iteration.
CPU_OPTIONS: dict[str, Any] = {"xla_cpu_copy_insertion_use_region_analysis": True}


class Program:
    """`loop.start` and `loop.iterate` for one method and one shape of inputs.

    For a batch of settings, each has its own memory and all share the draws and the ledger.
    """

    def __init__(self, method: Method, inputs: Inputs) -> None:
        self.compile_time = 0.0
        self.has_run = False
        self._inputs = inputs
        start, self._iterate = _loop_for(method, inputs)
        self._start = self._timed(lambda: jax.jit(start).trace(inputs))
        self._memory: Memory = self._start.out_info[0]

    @property
    def state_bytes(self) -> int:
        """Known without allocating or compiling anything."""
        return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(self._memory))

    @property
    def peak_bytes(self) -> int:
        """The state and the work space of an iteration; known once compiled."""
        return self.state_bytes + getattr(self.iterate.memory_analysis(), "temp_size_in_bytes", 0)

    @cached_property
    def start(self) -> jax.stages.Compiled:
        return self._timed(lambda: self._start.lower().compile())

    @cached_property
    def iterate(self) -> jax.stages.Compiled:
        return self._timed(self._compile_iterate)

    def _compile_iterate(self) -> jax.stages.Compiled:
        args = self._memory, ORDERS, self._inputs
        function = self._iterate
        options: dict[str, Any] = {}
        if jax.default_backend() == "cpu":
            function, options = _for_cpu(function, args)
        # Donating the memory lets large tables be updated in place.
        return jax.jit(function, donate_argnums=0).lower(*args).compile(options)

    def _timed(self, build: Callable[[], Any]) -> Any:
        began = time.perf_counter()
        result = build()
        self.compile_time += time.perf_counter() - began
        return result


def _loop_for(method: Method, inputs: Inputs) -> tuple[Callable[..., Any], Callable[..., Any]]:
    start, iterate = partial(loop.start, method), partial(loop.iterate, method)
    if not any(number.ndim for number in jax.tree.leaves(inputs.hp)):
        return start, iterate
    axes = (None, jax.tree.map(lambda number: 0 if number.ndim else None, inputs.hp), None)
    batch = Inputs._make(axes)
    return jax.vmap(start, (batch,), (0, None)), jax.vmap(iterate, (0, None, batch), (0, None))


def can_batch(method: Method, inputs: Inputs) -> bool:
    """False if the settings of this batch could draw or count differently from each other."""
    start, iterate = _loop_for(method, inputs)
    try:
        jax.eval_shape(
            lambda inputs, orders: iterate(start(inputs)[0], orders, inputs), inputs, ORDERS
        )
    except Exception:  # An operation without a batching rule may raise any kind of error.
        return False
    return True


def _for_cpu(function: Callable[..., Any], args: PyTree) -> tuple[Any, dict[str, Any]]:
    """The same function in the form that XLA's CPU compiler does best with, and its options."""
    traced, results = jax.make_jaxpr(function, return_shape=True)(*args)
    merged = merge_products(traced)

    def rewritten(*args: PyTree) -> PyTree:
        flat = jaxpr_as_fun(merged)(*jax.tree.leaves(args))
        return jax.tree.unflatten(jax.tree.structure(results), flat)

    if one_kernel.suits(merged.jaxpr):
        return one_kernel.as_one_kernel(rewritten), CPU_OPTIONS | one_kernel.OPTIONS
    return rewritten, CPU_OPTIONS


def program_for(method: Method, inputs: Inputs) -> Program:
    leaves, structure = jax.tree.flatten(inputs)
    shapes = tuple(jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves)
    return _program_for(method, structure, shapes, jax.default_device.value)


@lru_cache(maxsize=256)
def _program_for(method: Method, structure: PyTree, shapes: PyTree, _device: Any) -> Program:
    return Program(method, jax.tree.unflatten(structure, shapes))
