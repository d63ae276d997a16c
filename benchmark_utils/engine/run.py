"""One run of a method: feeds the compiled loop, waits for it and keeps the totals."""

import math
import time
from operator import itemgetter
from typing import Any

import jax
import numpy as np

from benchmark_utils.engine import ledger, loop
from benchmark_utils.engine.loop import Inputs, Memory, Method
from benchmark_utils.engine.program import program_for
from benchmark_utils.engine.settings import Settings
from benchmark_utils.engine.streams import MAX_DRAWS, N_STREAMS, WINDOW, Streams
from benchmark_utils.memory import require_memory
from benchmark_utils.problems.problem import Problem, PyTree

MAX_ITERATIONS = 2**31 - 1
# Compiled code cannot be interrupted, so it hands back about this often (seconds). More
# often would cost time, as each call maps its work space anew.
CHUNK_TIME = 0.5
MAX_CHUNK_GROWTH = 16
MAX_CHUNK_CALLS = 2**30


def inputs_for(problem: Problem, parameters: dict[str, Any]) -> Inputs:
    dtype = jax.tree.leaves(problem.inner_var0)[0].dtype
    hp = jax.tree.map(lambda number: np.asarray(number, dtype), Settings.of(parameters))
    return Inputs(problem, *jax.device_put((hp, np.zeros((N_STREAMS, WINDOW), "i4"))))


class Run:
    """Creating it costs the method nothing; all of the method's work is in `advance`."""

    def __init__(
        self, method: Method, problem: Problem, parameters: dict[str, Any], seed: tuple[int, ...]
    ) -> None:
        self._method, self._seed = method, seed
        self._inputs = inputs_for(problem, parameters)
        self._samples_per_count = loop.samples_per_count(problem, self._inputs.hp)
        self.program = program_for(method, self._inputs)
        self._require_memory(self.program.state_bytes)
        self._reset()

    def _require_memory(self, n_bytes: int) -> None:
        advice = "Raise batch_size, lower the numbers of steps, or choose another solver."
        require_memory(n_bytes, f"The state of {self._method.name}", advice, on_device=True)

    def _reset(self) -> None:
        self.iterations = 0
        self.time = 0.0
        self.has_drawn = False
        self.memory: Memory | None = None
        self._calls = np.zeros(len(ledger.COLUMN_NAMES), np.int64)
        self._positions = np.zeros(N_STREAMS, np.int32)
        self._chunk, self._time_per_iteration = 1, math.inf

    def warm_up(self) -> None:
        """Compile and, because a first execution is slow too, take one step and forget it."""
        if not self.program.has_run:
            self._require_memory(self.program.peak_bytes)
            self.advance(1)
            self.program.has_run = True
            self._reset()

    @property
    def iterates(self) -> tuple[PyTree, PyTree]:
        """(z, x). The next `advance` may reuse their memory."""
        if self.memory is None:
            return self._inputs.problem.inner_var0, self._inputs.problem.outer_var0
        return self._method.iterates(self.memory.state)

    def iterates_by_setting(self) -> list[tuple[PyTree, PyTree]]:
        """(z, x) for each setting of a batch that has advanced."""
        widths = [len(number) for number in jax.tree.leaves(self._inputs.hp) if number.ndim]
        if not widths or self.memory is None:
            return [self.iterates]
        stacked = jax.tree.map(np.array, jax.vmap(self._method.iterates)(self.memory.state))
        return [jax.tree.map(itemgetter(index), stacked) for index in range(widths[0])]

    @property
    def oracle_calls(self) -> int:
        return int(self._calls.sum())

    @property
    def calls_by_kind(self) -> dict[str, int]:
        return dict(zip(ledger.COLUMN_NAMES, self._calls.tolist(), strict=True))

    def advance(
        self, iterations: int, max_time: float = math.inf, max_calls: float = math.inf
    ) -> None:
        """Go on until one of these totals is reached. Returns when the device is done."""
        origin = time.perf_counter() - self.time
        iterations = min(iterations, MAX_ITERATIONS)
        if self.memory is None:
            self._start()
        self.time = time.perf_counter() - origin
        while (
            self.iterations < iterations and self.time < max_time and self.oracle_calls < max_calls
        ):
            if self._positions.max() > MAX_DRAWS:
                self._slide_window()
            affordable = min(CHUNK_TIME, max_time - self.time) / self._time_per_iteration
            count = min(1 + int(affordable), MAX_CHUNK_GROWTH * self._chunk)
            self._iterate(min(self.iterations + count, iterations), max_calls - self.oracle_calls)
            self.time = time.perf_counter() - origin

    def _start(self) -> None:
        problem, hp, _ = self._inputs
        inner_size, outer_size = loop.batch_sizes(problem, hp)
        n_batches = problem.inner.n_batches(inner_size), problem.outer.n_batches(outer_size)
        self._streams = Streams(n_batches, getattr(hp, "sampling", "reshuffle"), self._seed)
        self._slide_window()
        self.memory, counts = jax.block_until_ready(self.program.start(self._inputs))
        self._book(np.asarray(counts))

    def _slide_window(self) -> None:
        window = jax.device_put(self._streams.slide(self._positions))
        self._inputs = self._inputs._replace(window=window)
        self._positions = np.zeros_like(self._positions)

    def _iterate(self, last: int, calls_left: float) -> None:
        began = time.perf_counter()
        orders = np.zeros(ledger.SIZE + 3, np.int32)
        orders[:N_STREAMS] = self._positions
        # The loop adds up calls in float32, so it aims a little short; `advance` ends the job.
        calls = math.ceil(min(calls_left, MAX_CHUNK_CALLS) * (1 - 1e-5))
        orders[ledger.SIZE :] = self.iterations, last, calls
        self.memory, counts = self.program.iterate(self.memory, orders, self._inputs)
        # The results of one call become ready together, so this waits for the memory too.
        counts = np.asarray(counts)
        self._book(counts[: ledger.SIZE])
        self._chunk = int(counts[ledger.SIZE]) - self.iterations
        self.iterations += self._chunk
        self._time_per_iteration = (time.perf_counter() - began) / self._chunk

    def _book(self, counts: np.ndarray) -> None:
        self._positions = counts[:N_STREAMS]
        self.has_drawn |= bool(self._positions.any())
        if self._positions.max() > WINDOW:
            raise ValueError(
                f"one iteration drew more than {MAX_DRAWS} batches or random numbers, which is "
                "the limit; lower the number of inner steps"
            )
        self._calls += self._samples_per_count @ counts
