"""The base class of datasets."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from traceback import format_exc
from typing import Any, ClassVar

import numpy as np
from benchopt import BaseDataset
from benchopt.config import get_data_path

from benchmark_utils.bridge import internals
from benchmark_utils.parameters import SEED, CheckedParameters, InputError, Rule
from benchmark_utils.problems.task import Task


class BilevelDataset(CheckedParameters, BaseDataset):
    """Subclasses define `get_task`, and have a `random_state` parameter."""

    rules: ClassVar[dict[str, Rule]] = {"random_state": SEED}

    # Whether the parameters alone decide the data, which files that users edit do not.
    is_fixed = False
    # The default budget of a comparison. Without one, it follows from the number of samples.
    max_calls: Any = None

    @abstractmethod
    def get_task(self, rng: np.random.Generator) -> Task:
        """Build the task from the parameters, which are attributes and have been checked."""

    def get_data(self) -> dict[str, Any]:
        # An exception here would make benchopt drop the results of all other datasets.
        try:
            return {"task": self.loaded_task()}
        except InputError as error:
            return {"task": None, "failure": str(error)}
        except Exception:  # The user's code may raise anything.
            if internals.RAISE_ON_ERROR:
                raise
            return {"task": None, "failure": f"{self.name} raised an error.\n{format_exc()}"}

    def loaded_task(self) -> Task:
        if not self.is_fixed:
            return self._checked_task()
        return _fixed_task(self.get_instance, tuple(self.checked().items()))

    def prepare(self) -> None:
        self._checked_task()

    def _checked_task(self) -> Task:
        seed = self.checked().get("random_state", 0)
        try:
            task = self.get_task(np.random.default_rng(seed))
        except (InputError, MemoryError) as error:
            raise InputError(f"{self.name}: {error}") from error
        if not isinstance(task, Task):
            raise InputError(f"{self.name}: get_task must return a Task.")
        return replace(task, name=str(self), max_calls=task.max_calls or self.max_calls)


internals.never_cache_prepare(BilevelDataset)


@lru_cache(maxsize=1)
def _fixed_task(create: Callable[..., Any], parameters: tuple[tuple[str, Any], ...]) -> Task:
    """With -j, benchopt asks for the data anew in every run."""
    return create(**dict(parameters))._checked_task()


def data_folder(name: str) -> Path:
    return outside_package(Path(get_data_path(name)))


def outside_package(folder: Path) -> Path:
    """The folder that benchopt chose, unless that is inside the installed package."""
    if internals.ROOT.parent.name == "bilevel_bench" and folder.is_relative_to(internals.ROOT):
        import pooch  # Its import warns in a notebook that lacks widgets.

        return Path(pooch.os_cache("bilevel-bench"), folder.name)
    return folder


@contextmanager
def downloading(source: str, folder: Path | str) -> Iterator[None]:
    """Say where the data comes from and where it goes, if it cannot be had."""
    try:
        yield
    except Exception as error:  # Each loader has its own kinds of error.
        raise InputError(
            f"the data could not be read from {folder} or downloaded from {source} "
            f"({type(error).__name__}: {error}). Run `benchopt prepare` on a connected machine "
            "and copy its folder to this one; if the files here are damaged, delete them."
        ) from error
