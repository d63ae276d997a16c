"""Stop a run between two calls of its compiled loop, where its state is whole."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_request: ContextVar[threading.Event | None] = ContextVar("stop request", default=None)


def check() -> None:
    request = _request.get()
    if request is not None and request.is_set():
        raise KeyboardInterrupt


@contextmanager
def requested_by(request: threading.Event) -> Iterator[None]:
    """In this block, `check` raises once `request` is set."""
    token = _request.set(request)
    try:
        yield
    finally:
        _request.reset(token)


@contextmanager
def deferred() -> Iterator[None]:
    """Hold Ctrl-C back until the next `check`, or the end of the block."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not (in_main_thread and callable(signal.getsignal(signal.SIGINT))):
        yield
        return
    request = threading.Event()
    handler = signal.signal(signal.SIGINT, lambda *_: request.set())
    try:
        with requested_by(request):
            yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if request.is_set():
        signal.raise_signal(signal.SIGINT)
