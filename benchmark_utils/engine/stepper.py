"""The host's side of the loop: it feeds the program in chunks, waits, and keeps the totals."""

import copy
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
from benchmark_utils.engine.recording import on_host
from benchmark_utils.engine.settings import Settings
from benchmark_utils.engine.streams import MAX_DRAWS, N_STREAMS, WINDOW, Streams
from benchmark_utils.parameters import InputError
from benchmark_utils.problems.problem import Problem

# Compiled code cannot be interrupted, so it hands back about this often (seconds). More
# often would cost time, as each call maps its work space anew.
CHUNK_TIME = 0.5
MAX_CHUNK_GROWTH = 16
MAX_CHUNK_CALLS = CALLS_BASE
# A snapshot is made at least this often, in seconds per byte of state: a hundred times its cost.
SNAPSHOT_PERIOD = 1e-7


def inputs_for(problem: Problem, parameters: dict[str, Any]) -> Inputs:
    return Inputs(problem, *jax.device_put(inputs_on_host(problem, parameters)[1:]))


def inputs_on_host(problem: Problem, parameters: dict[str, Any]) -> Inputs:
    dtype = jax.tree.leaves(problem.inner_var0)[0].dtype
    hp = jax.tree.map(lambda number: np.asarray(number, dtype), Settings.of(parameters))
    window: Any = np.zeros((N_STREAMS, WINDOW), "i4")
    return Inputs(problem, hp, window)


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


class Prepaid(NamedTuple):
    """Work that is done for a run outside its loop, and counts as part of it."""

    calls: np.ndarray = Position().calls
    time: float = 0.0
    compile_time: float = 0.0


class Snapshot(NamedTuple):
    """All that it takes to go on from a position whose memory the loop has since overwritten."""

    position: Position
    time: float
    streams: Streams
    inputs: Inputs


class Stepper:
    """Creating it costs the method nothing; all of the method's work is in `advance`.

    It never stands past the calls or the time of `budget`. What an iteration costs is known only
    once it is done, so the one that goes past them is undone, off the clock.
    `max_calls` is what `control.progress` measures against.
    """

    def __init__(
        self,
        program: Program,
        inputs: Inputs,
        seed: tuple[int, ...],
        max_calls: float,
        budget: Budget,
        prepaid: Prepaid = Prepaid(),  # noqa: B008
    ) -> None:
        self.position, self.time, self._prepaid = Position(), 0.0, prepaid
        self._program, self._inputs, self._seed, self._budget = program, inputs, seed, budget
        self._max_calls = math.ceil(max_calls) if max_calls < math.inf else 0
        self._samples_per_count = loop.samples_per_count(inputs.problem, inputs.hp)
        self._chunk_size, self._time_per_iteration = 1, math.inf
        self._init = Prepaid()
        self._snapshot: Snapshot | None = None
        # An iteration that is known to go past a limit, and that limit.
        self._too_far: tuple[float, str | None] = math.inf, None
        # Where the latest chunk that was undone ended. Up to there, chunks go half of the way.
        self._undone = 0

    @property
    def cost(self) -> dict[str, Any]:
        iterations, calls = self.position.iterations, self.position.oracle_calls
        return {"iterations": iterations, "oracle_calls": calls, "time": self.time}

    @property
    def stop_reason(self) -> str | None:
        """The limit that allows no further iteration."""
        iteration, limit = self._too_far
        is_next = self.position.iterations + 1 >= iteration
        return limit if is_next else self._budget.reached(self.cost)

    def advance(self, limit: Budget, after_chunk: Callable[[], None] | None = None) -> None:
        """Go on until one of these totals is reached. Returns when the device is done."""
        if self.position.memory is None and self.stop_reason is None:
            self._timed(self._start)
            self._init = Prepaid(self.position.calls, self.time)
            self._charge(self._prepaid)
            if passed := self._budget.passed(self.cost):
                self.position, self.time, self._too_far = Position(), 0.0, (0, passed)
        while (
            self.position.iterations < limit.max_iterations
            and self.time < limit.max_time
            and self.position.oracle_calls < limit.max_calls
            and self.stop_reason is None
        ):
            self._attempt(*self._next_chunk(limit))
            interrupts.check()
            if after_chunk is not None:
                after_chunk()

    def affords(self, work: Prepaid) -> bool:
        """Whether the budget has room for this work, and for another `init`."""
        calls = self.position.oracle_calls + (work.calls + self._init.calls).sum()
        time = self.time + 2 * (work.time + self._init.time)
        return self._budget.passed({"oracle_calls": calls, "time": time}) is None

    def amend(self, hp: Settings, work: Prepaid) -> None:
        """Go on with other floats, which it took this work to choose."""
        self._inputs, self._snapshot = self._inputs._replace(hp=hp), None
        self._charge(work)

    def restart(self, problem: Problem, hp: Settings) -> None:
        """Run `init` again, at this problem's start. The totals go on from where they are."""
        self._timed(self._initialise, problem, hp)

    def _charge(self, work: Prepaid) -> None:
        self.position = self.position._replace(calls=self.position.calls + work.calls)
        self.time += work.time

    def _attempt(self, count: int, calls: float) -> None:
        first, time_before = self.position.iterations, self.time
        if self._needs_snapshot(count):
            position = self.position._replace(memory=on_host(self.position.memory))
            streams = copy.deepcopy(self._streams)
            self._snapshot = Snapshot(position, self.time, streams, self._inputs)
        self._timed(self._iterate, count, calls)
        if (passed := self._budget.passed(self.cost)) is None:
            return
        last = self.position.iterations
        # The loop stops at the iteration that passes the calls, but it cannot read the clock.
        if passed == "max_calls" or last == first + 1:
            self._too_far = last, passed
        with interrupts.deferred():
            self._return_to(first)
        self.time, self._undone, self._snapshot = time_before, last, None

    def _needs_snapshot(self, count: int) -> bool:
        """Before a chunk that may well pass the budget, and often enough for one that surprises."""
        if min(self._budget.max_calls, self._budget.max_time) == math.inf:
            return False
        if (
            self._snapshot is None
            or self._program.loop.is_eager
            or self.position.iterations < self._undone
        ):
            return True
        age = self.time - self._snapshot.time
        growth = 1 + 2 * count / max(1, self.position.iterations)
        is_near = self._budget.progress(self.cost) * growth >= 1
        return is_near or age > max(0.05, SNAPSHOT_PERIOD * self._program.state_bytes)

    def _return_to(self, iteration: int) -> None:
        assert self._snapshot is not None
        position, _, streams, self._inputs = self._snapshot
        # A copy, because the device may share the host's memory, and the loop writes to it.
        self.position = position._replace(memory=jax.device_put(on_host(position.memory)))
        self._streams = copy.deepcopy(streams)
        while self.position.iterations < iteration:
            self._iterate(iteration - self.position.iterations, math.inf)

    def _timed(self, work: Callable[..., None], *arguments: Any) -> None:
        began = time.perf_counter()
        work(*arguments)
        self.time += time.perf_counter() - began

    def _start(self) -> None:
        problem, hp, _ = self._inputs
        inner_size, outer_size = loop.batch_sizes(problem, hp)
        n_batches = problem.inner.n_batches(inner_size), problem.outer.n_batches(outer_size)
        self._streams = Streams(n_batches, getattr(hp, "sampling", "reshuffle"), self._seed)
        self._initialise(problem, hp)

    def _initialise(self, problem: Problem, hp: Settings) -> None:
        self._slide_window()
        inputs = self._inputs._replace(problem=problem, hp=hp)
        memory, counts = jax.block_until_ready(self._program.start(inputs))
        self._move(memory, np.asarray(counts), self.position.iterations)

    def _slide_window(self) -> None:
        window = jax.device_put(self._streams.slide(self.position.n_read))
        self._inputs = self._inputs._replace(window=window)
        self.position = self.position._replace(n_read=np.zeros(N_STREAMS, np.int32))

    def _iterate(self, count: int, calls: float) -> None:
        if self.position.n_read.max() > MAX_DRAWS:
            with interrupts.deferred():
                self._slide_window()
        began, (memory, first, _, n_read, _) = time.perf_counter(), self.position
        assert memory is not None
        # The loop adds up calls in float32, so it aims a little short; `advance` ends the job.
        calls = math.ceil(min(calls, MAX_CHUNK_CALLS) * (1 - 1e-5))
        spent, budget = (
            divmod(n, CALLS_BASE) for n in (self.position.oracle_calls, self._max_calls)
        )
        chunk = Chunk(first, first + count, calls, *spent, *budget).packed(n_read)
        memory, results = self._program.iterate(memory, chunk, self._inputs)
        # The results of one call become ready together, so this waits for the memory too.
        counts = np.asarray(results)
        self._move(memory, counts[: ledger.SIZE], int(counts[ledger.SIZE]))
        self._chunk_size = self.position.iterations - first
        self._time_per_iteration = (time.perf_counter() - began) / self._chunk_size

    def _next_chunk(self, limit: Budget) -> tuple[int, float]:
        """Its most iterations and calls. They aim short of the budget, so that little is undone."""
        first, spent, budget = self.position.iterations, self.position.oracle_calls, self._budget
        seconds = min(CHUNK_TIME, limit.max_time - self.time, (budget.max_time - self.time) / 2)
        last = min(limit.max_iterations, budget.max_iterations, self._too_far[0] - 1)
        if first < self._undone and self._too_far[1] is None:
            last = min(last, (first + self._undone + 1) // 2)
        affordable = 1 + int(seconds / self._time_per_iteration)
        count = min(affordable, MAX_CHUNK_GROWTH * self._chunk_size, int(last) - first)
        room = max(1, budget.max_calls - spent - 2 * spent / max(1, first))
        # Eagerly, an iteration that printed or paused must not be lost with a later one.
        count = 1 if self._program.loop.is_eager else count
        return count, min(limit.max_calls - spent, room)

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
