"""The host's side of the loop: it feeds the program in chunks, waits, and keeps the totals."""

import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from benchmark_utils.engine import interrupts, ledger, loop
from benchmark_utils.engine.budget import Budget
from benchmark_utils.engine.loop import CALLS_BASE, Chunk, Inputs, Memory
from benchmark_utils.engine.program import Program
from benchmark_utils.engine.settings import Settings
from benchmark_utils.engine.streams import MAX_DRAWS, N_STREAMS, WINDOW, Streams
from benchmark_utils.parameters import InputError
from benchmark_utils.problems.problem import Problem

# Compiled code cannot be interrupted, so it hands back about this often (seconds). More
# often would cost time, as each call maps its work space anew.
CHUNK_TIME = 0.5
MAX_CHUNK_GROWTH = 16
MAX_CHUNK_CALLS = CALLS_BASE


def inputs_for(problem: Problem, parameters: dict[str, Any]) -> Inputs:
    dtype = jax.tree.leaves(problem.inner_var0)[0].dtype
    hp = jax.tree.map(lambda number: np.asarray(number, dtype), Settings.of(parameters))
    return Inputs(problem, *jax.device_put((hp, np.zeros((N_STREAMS, WINDOW), "i4"))))


class Position(NamedTuple):
    """Where a run stands. It is replaced whole, so that an interruption cannot tear it."""

    memory: Memory | None = None
    iterations: int = 0
    calls: np.ndarray = np.zeros(len(ledger.COLUMN_NAMES), np.int64)
    n_read: np.ndarray = np.zeros(N_STREAMS, np.int32)
    has_drawn: bool = False

    @property
    def oracle_calls(self) -> int:
        return int(self.calls.sum())


class Stepper:
    """Creating it costs the method nothing; all of the method's work is in `advance`.

    `max_calls` is the run's own, against which `control.progress` measures.
    """

    def __init__(
        self, program: Program, inputs: Inputs, seed: tuple[int, ...], max_calls: float
    ) -> None:
        self.position, self.time = Position(), 0.0
        self._program, self._inputs, self._seed = program, inputs, seed
        self._max_calls = math.ceil(max_calls) if max_calls < math.inf else 0
        self._samples_per_count = loop.samples_per_count(inputs.problem, inputs.hp)
        self._chunk_size, self._time_per_iteration = 1, math.inf

    def advance(self, limit: Budget, after_chunk: Callable[[], None] | None = None) -> None:
        """Go on until one of these totals is reached. Returns when the device is done."""
        if self.position.memory is None:
            self._timed(self._start)
        while (
            self.position.iterations < limit.max_iterations
            and self.time < limit.max_time
            and self.position.oracle_calls < limit.max_calls
        ):
            self._timed(self._iterate, limit)
            interrupts.check()
            if after_chunk is not None:
                after_chunk()

    def _timed(self, work: Callable[..., None], *arguments: Any) -> None:
        began = time.perf_counter()
        work(*arguments)
        self.time += time.perf_counter() - began

    def _start(self) -> None:
        problem, hp, _ = self._inputs
        inner_size, outer_size = loop.batch_sizes(problem, hp)
        n_batches = problem.inner.n_batches(inner_size), problem.outer.n_batches(outer_size)
        self._streams = Streams(n_batches, getattr(hp, "sampling", "reshuffle"), self._seed)
        self._slide_window()
        memory, counts = jax.block_until_ready(self._program.start(self._inputs))
        self._move(memory, np.asarray(counts), 0)

    def _slide_window(self) -> None:
        window = jax.device_put(self._streams.slide(self.position.n_read))
        self._inputs = self._inputs._replace(window=window)
        self.position = self.position._replace(n_read=np.zeros(N_STREAMS, np.int32))

    def _iterate(self, limit: Budget) -> None:
        if self.position.n_read.max() > MAX_DRAWS:
            with interrupts.deferred():
                self._slide_window()
        began, (memory, first, _, n_read, _) = time.perf_counter(), self.position
        assert memory is not None
        chunk = self._next_chunk(limit).packed(n_read)
        memory, results = self._program.iterate(memory, chunk, self._inputs)
        # The results of one call become ready together, so this waits for the memory too.
        counts = np.asarray(results)
        self._move(memory, counts[: ledger.SIZE], int(counts[ledger.SIZE]))
        self._chunk_size = self.position.iterations - first
        self._time_per_iteration = (time.perf_counter() - began) / self._chunk_size

    def _next_chunk(self, limit: Budget) -> Chunk:
        first, spent = self.position.iterations, self.position.oracle_calls
        affordable = min(CHUNK_TIME, limit.max_time - self.time) / self._time_per_iteration
        count = min(1 + int(affordable), MAX_CHUNK_GROWTH * self._chunk_size)
        # Eagerly, an iteration that printed or paused must not be lost with a later one.
        last = min(first + (1 if self._program.loop.is_eager else count), limit.max_iterations)
        # The loop adds up calls in float32, so it aims a little short; `advance` ends the job.
        calls = math.ceil(min(limit.max_calls - spent, MAX_CHUNK_CALLS) * (1 - 1e-5))
        return Chunk(
            first, last, calls, *divmod(spent, CALLS_BASE), *divmod(self._max_calls, CALLS_BASE)
        )

    def _move(self, memory: Memory, counts: np.ndarray, iterations: int) -> None:
        n_read, before = counts[:N_STREAMS], self.position
        if fault := self._fault(memory, n_read):
            raise InputError(f"{self._program.loop.method.name} {fault}")
        calls = before.calls + self._samples_per_count @ counts
        has_drawn = before.has_drawn or bool(n_read.any())
        self.position = Position(memory, iterations, calls, n_read, has_drawn)

    def _fault(self, memory: Memory, n_read: np.ndarray) -> str | None:
        """What the method did that would make its numbers wrong."""
        used, adam = self._program.loop.used, memory.optimizer_state
        if n_read.max() > WINDOW:
            return (
                f"drew more than {MAX_DRAWS} batches or random numbers in one iteration, which "
                "is the limit; lower the number of inner steps."
            )
        if "progress" in used and not self._max_calls:
            return (
                "calls control.progress(), which is the part of max_calls that is spent. Give the "
                "run that budget: max_calls=1e6 in Python, or -o '*[max_calls=1e6]' to benchopt."
            )
        if adam is None:
            return None
        # An eager step may call it later, behind a Python `if`.
        if "outer_step" not in used and not self._program.loop.is_eager:
            return (
                "never calls outer_step, so outer_optimizer='adam' would have no effect. Move x "
                "with outer_step, or remove that parameter."
            )
        if np.any(np.asarray(adam.is_misused)):
            return (
                "throws away a result of outer_step, which would still count in Adam's averages. "
                "Within an iteration, each call must start from the result of the one before, and "
                "the state must hold the last. Make trial points with tree.add_scaled."
            )
        return None
