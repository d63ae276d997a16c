"""Run checks, and say in plain words how each one went."""

import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from benchmark_utils.parameters import InputError


class CheckFailedError(Exception):
    pass


class CheckSkippedError(Exception):
    """The check does not apply; the message says why."""


class Verdict(NamedTuple):
    """`outcome` is "ok", "skipped" or "FAILED", and `reason` explains the last two."""

    title: str
    outcome: str = "ok"
    reason: str = ""


def require(condition: object, message: str) -> None:
    if not condition:
        raise CheckFailedError(message)


def verdicts(checks: dict[str, Callable[[], None]], file: Path) -> Iterable[Verdict]:
    """The first check is that the component works at all; if it fails, the rest is skipped."""
    for index, (title, check) in enumerate(checks.items()):
        verdict = Verdict(title)
        try:
            check()
        except CheckSkippedError as reason:
            verdict = Verdict(title, "skipped", str(reason))
        except Exception as error:  # The user's code may raise anything.
            verdict = Verdict(title, "FAILED", describe(error, file))
        yield verdict
        if verdict.outcome == "FAILED" and index == 0:
            return


def describe(error: BaseException, file: Path) -> str:
    """The error, with the last line of the user's `file` that led to it."""
    if isinstance(error, CheckFailedError | InputError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if Path(frame.filename).resolve() == file.resolve()]
    place = f"\nat {file.name}, line {own[-1].lineno}: {own[-1].line}" if own else ""
    return f"{type(error).__name__}: {str(error)[:800]}{place}"
