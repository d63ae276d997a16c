"""Hand jobs to a pool, and keep each result so that an interrupted tuning resumes."""

import hashlib
import json
import threading
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple

from benchmark_utils.bridge import internals
from benchmark_utils.engine import interrupts
from benchmark_utils.parameters import InputError
from benchmark_utils.tuning.pools import Failure, Pool


class Job(NamedTuple):
    """`cost` is in full runs. A job that reads the clock must have its cores to itself."""

    call: Any  # A `partial`, whose arguments make the key.
    cost: float = 0.0
    reads_clock: bool = False

    @property
    def key(self) -> str:
        parts = list(map(_described, self.call.args))
        return hashlib.sha256(f"{self.call.func.__name__}{parts}".encode()).hexdigest()


def _described(argument: Any) -> Any:
    """A solver prints as its name and parameters, which leaves out its code and their types."""
    if not hasattr(argument, "get_instance"):
        return argument
    return argument, internals.code_hashes(type(argument)), internals.parameters_of(argument)


class Workers:
    """`run` may be called from several threads. Results are JSON, kept in `folder` if any."""

    def __init__(self, pool: Pool, folder: Path | None) -> None:
        self._pool, self._folder = pool, folder
        self._threads = ThreadPoolExecutor(self.count)
        self._free: SimpleQueue[Callable[..., list[Any]]] = SimpleQueue()
        self._taking, self._stopping = threading.Lock(), threading.Event()
        for slot in pool.slots:
            self._free.put(slot)
        if folder is not None:
            folder.mkdir(parents=True, exist_ok=True)

    @property
    def count(self) -> int:
        return len(self._pool.slots)

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, *_: object) -> None:
        """End the jobs that run in this process at their next pause, and refuse the others."""
        self._stopping.set()
        self._threads.shutdown()

    def run(self, jobs: list[Job], done: Callable[[float, bool], None]) -> list[Any]:
        """`done(cost, was_kept)` is called as each result comes in."""
        results: dict[str, Any] = {}
        bundles: list[list[Job]] = []
        for job in jobs:
            if self._folder is not None and (file := self._folder / job.key).exists():
                results[job.key] = json.loads(file.read_bytes())
                done(job.cost, True)
            elif bundles and sum(other.cost for other in bundles[-1]) < self._pool.bundle_cost:
                bundles[-1].append(job)
            else:
                bundles.append([job])
        for some in self._threads.map(partial(self._run_bundle, done), bundles):
            results |= some
        return [results[job.key] for job in jobs]

    def _run_bundle(self, done: Callable[[float, bool], None], jobs: list[Job]) -> dict[str, Any]:
        alone = self._pool.shares_cores and any(job.reads_clock for job in jobs)
        with self._slot(alone) as slot, interrupts.requested_by(self._stopping):
            interrupts.check()
            answers = slot([job.call for job in jobs])
        results = {}
        for job, answer in zip(jobs, answers, strict=True):
            if isinstance(answer, Failure):
                raise InputError(answer.message)
            text = json.dumps(answer)
            results[job.key] = json.loads(text)
            if self._folder is not None:
                # A kill leaves the whole result or none of it.
                draft = self._folder / f"{job.key}.{uuid.uuid4().hex}"
                draft.write_text(text, "utf-8")
                draft.replace(self._folder / job.key)
            done(job.cost, False)
        return results

    @contextmanager
    def _slot(self, alone: bool) -> Iterator[Callable[..., list[Any]]]:
        with self._taking:
            taken = [self._free.get() for _ in range(self.count if alone else 1)]
        try:
            yield taken[0]
        finally:
            for slot in taken:
                self._free.put(slot)
