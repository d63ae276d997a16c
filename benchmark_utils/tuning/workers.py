"""Hand jobs to a backend, and keep each result so that an interrupted tuning resumes."""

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

from benchmark_utils.parameters import InputError
from benchmark_utils.tuning.backends import Backend, Failure


class Order(NamedTuple):
    """`cost` is in full runs. A job that reads the clock must have its cores to itself."""

    job: partial[Any]
    cost: float = 0.0
    reads_clock: bool = False

    @property
    def key(self) -> str:
        # A solver prints as its name and parameters, which leaves out its code.
        parts = [
            (a, getattr(a, "_file_hash", ""), getattr(a, "_parameters", "")) for a in self.job.args
        ]
        return hashlib.sha256(f"{self.job.func.__name__}{parts}".encode()).hexdigest()


class Workers:
    """`run` may be called from several threads. Results are JSON, kept in `folder` if any."""

    def __init__(self, backend: Backend, folder: Path | None) -> None:
        self._backend, self._folder = backend, folder
        self._threads = ThreadPoolExecutor(self.count)
        self._free: SimpleQueue[Callable[..., list[Any]]] = SimpleQueue()
        self._taking = threading.Lock()
        for slot in backend.slots:
            self._free.put(slot)
        if folder is not None:
            folder.mkdir(parents=True, exist_ok=True)

    @property
    def count(self) -> int:
        return len(self._backend.slots)

    def run(self, orders: list[Order], done: Callable[[float, bool], None]) -> list[Any]:
        """`done(cost, was_kept)` is called as each result comes in."""
        results: dict[str, Any] = {}
        bundles: list[list[Order]] = []
        for order in orders:
            if self._folder is not None and (file := self._folder / order.key).exists():
                results[order.key] = json.loads(file.read_text())
                done(order.cost, True)
            elif bundles and sum(other.cost for other in bundles[-1]) < self._backend.bundle_cost:
                bundles[-1].append(order)
            else:
                bundles.append([order])
        for some in self._threads.map(partial(self._run_bundle, done), bundles):
            results |= some
        return [results[order.key] for order in orders]

    def _run_bundle(
        self, done: Callable[[float, bool], None], orders: list[Order]
    ) -> dict[str, Any]:
        alone = self._backend.shares_cores and any(order.reads_clock for order in orders)
        with self._slot(alone) as slot:
            answers = slot([order.job for order in orders])
        results = {}
        for order, answer in zip(orders, answers, strict=True):
            if isinstance(answer, Failure):
                raise InputError(answer.message)
            text = json.dumps(answer)
            results[order.key] = json.loads(text)
            if self._folder is not None:
                # A kill leaves the whole result or none of it.
                draft = self._folder / f"{order.key}.{uuid.uuid4().hex}"
                draft.write_text(text)
                draft.replace(self._folder / order.key)
            done(order.cost, False)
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
