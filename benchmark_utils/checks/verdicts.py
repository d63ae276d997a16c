"""Run checks, and say in plain words how each one went."""

import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from benchmark_utils.parameters import InputError


class CheckFailedError(Exception):
    pass


class Verdict(NamedTuple):
    title: str
    failure: str | None


def require(condition: object, message: str) -> None:
    if not condition:
        raise CheckFailedError(message)


def verdicts(checks: dict[str, Callable[[], None]], file: Path) -> Iterable[Verdict]:
    """The first check is that the component works at all; if it fails, the rest is skipped."""
    for index, (title, check) in enumerate(checks.items()):
        failure = None
        try:
            check()
        except Exception as error:  # The user's code may raise anything.
            failure = describe(error, file)
        yield Verdict(title, failure)
        if failure is not None and index == 0:
            return


def describe(error: BaseException, file: Path) -> str:
    """The error, with the last line of the user's `file` that led to it."""
    if isinstance(error, CheckFailedError | InputError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if Path(frame.filename).resolve() == file.resolve()]
    place = f"\nat {file.name}, line {own[-1].lineno}: {own[-1].line}" if own else ""
    return f"{type(error).__name__}: {str(error)[:800]}{place}"
