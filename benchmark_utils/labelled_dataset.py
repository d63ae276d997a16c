"""Datasets of labelled samples, which combine with every task that suits them."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from benchmark_utils.bilevel_dataset import BilevelDataset
from benchmark_utils.devices import require_memory
from benchmark_utils.parameters import InputError, Rule, one_of
from benchmark_utils.problems.splits import Splits
from benchmark_utils.problems.task import Task
from benchmark_utils.tasks.catalogue import Choices, labelled_tasks, merged
from benchmark_utils.tasks.models.classification import has_one_output

TASKS = labelled_tasks()
TASK_PARAMETERS = {
    "task": ["regularization"],
    "model": ["linear"],
    **{name: [default] for name, default in merged("PARAMETERS").items()},
    "random_state": [0],
}
# Copies of the weights that exist at once: the start, gradients, products, metrics.
WEIGHT_COPIES = 12


class LabelledDataset(BilevelDataset):
    """Subclasses define `load`, and list the parameters whose defaults are their own."""

    rules: ClassVar[dict[str, Rule]] = merged("RULES") | {
        "task": one_of(*TASKS),
        "model": one_of("binary", "multiclass", "linear", "cnn"),
    }
    # The parameters that each kind of problem takes, and what None stands for in them.
    task_defaults: ClassVar[dict[str, dict[str, Any]]] = merged("DEFAULTS")
    random_start = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.parameters = TASK_PARAMETERS | cls.parameters

    @abstractmethod
    def load(self, rng: np.random.Generator) -> Splits:
        """Load, shuffle and split the data."""

    def standardised(self, parameters: dict[str, Any]) -> dict[str, Any]:
        values = super().standardised(parameters)
        taken = self._taken_by(values)
        return values | {name: taken[name] for name in taken if values[name] is None}

    def __repr__(self) -> str:
        # A floor of zero is none.
        idle = {"min_strength": 0.0} | self._idle_parameters()
        shown = (f"{k}={v}" for k, v in sorted(self._given.items()) if idle.get(k, ...) != v)
        return f"{self.name}[{','.join(shown)}]"

    def _idle_parameters(self) -> dict[str, Any]:
        """The parameters that this task does not take, with their defaults."""
        taken = self._taken_by(self._given)
        return {k: self.defaults()[k] for k in merged("PARAMETERS") if k not in taken}

    def get_task(self, rng: np.random.Generator) -> Task:
        self._check_combination()
        splits = self.load(rng)
        if splits.has_real_targets:
            self._check_real_targets()
        elif self.model == "binary":
            splits = _two_classes(splits)
        n_outputs = self.width or (1 if has_one_output(splits, self.model) else splits.n_classes)
        n_weights = n_outputs * splits.n_features + (
            32 * n_outputs**2 if self.model == "cnn" else 0
        )
        require_memory(
            8 * WEIGHT_COPIES * n_weights,
            f"a model with {splits.n_features:,} features and {n_outputs:,} outputs",
            "Lower the number of features, of classes, or width.",
        )
        taken = {name: getattr(self, name) for name in self._taken_by(self._given)}
        choices = Choices(self.model, self.random_start)
        task: Task = TASKS[self.task].from_splits(splits, choices, rng, **taken)
        return task

    def _taken_by(self, values: dict[str, Any]) -> dict[str, Any]:
        of_task = self.task_defaults.get(str(values["task"]), {})
        return self.task_defaults.get(f"{values['model']} {values['task']}", of_task)

    def _check_real_targets(self) -> None:
        if self.model != "linear" or not getattr(TASKS[self.task], "TAKES_REAL_TARGETS", False):
            raise InputError(
                f"task={self.task!r} with model={self.model!r} needs classes, but the targets "
                "are real numbers. They suit task='regularization' with model='linear'."
            )

    def _check_combination(self) -> None:
        if self.model == "cnn" and f"cnn {self.task}" not in self.task_defaults:
            allowed = " or ".join(repr(t) for t in TASKS if f"cnn {t}" in self.task_defaults)
            raise InputError(f"model='cnn' is not allowed with task={self.task!r}, only {allowed}.")
        for name, default in self._idle_parameters().items():
            if getattr(self, name) != default:
                raise InputError(
                    f"{name}={getattr(self, name)} has no effect with task={self.task!r} and "
                    f"model={self.model!r}; only the run with its default, {default}, is made."
                )


def _two_classes(splits: Splits) -> Splits:
    if splits.n_classes == 2:
        return splits
    if splits.positive_class is None:
        raise InputError(
            f"model='binary' is not allowed with {splits.n_classes} classes; use 'multiclass'."
        )
    parts: dict[str, Any] = {
        name: part._replace(labels=(part.labels == splits.positive_class).astype(int))
        for name, part in splits.parts.items()
    }
    return replace(splits, **parts)
