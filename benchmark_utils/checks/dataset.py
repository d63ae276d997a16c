"""Is this dataset right? The checks are made at its test parameters."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.flatten_util import ravel_pytree

from benchmark_utils.bridge.components import task_of
from benchmark_utils.checks.verdicts import CheckFailedError, CheckSkippedError, require
from benchmark_utils.engine import tree
from benchmark_utils.problems.derivatives import on_all
from benchmark_utils.problems.evaluation import Evaluator
from benchmark_utils.problems.exact import InexactError, ValueFunction
from benchmark_utils.problems.precision import precision
from benchmark_utils.problems.problem import FiniteSum, Problem, PyTree, flatten
from benchmark_utils.problems.task import Task

BATCH_SIZES = (7, 64)
DIFFERENCE_STEP = 1e-4
DIFFERENCE_TOLERANCE = 1e-4
FLOAT32_TOLERANCE = 1e-2


def dataset_checks(dataset_class: Any, **parameters: Any) -> dict[str, Callable[[], None]]:
    checks = DatasetChecks(dataset_class, (dataset_class.test_config or {}) | parameters)
    titled = {
        "has scalar, finite losses": checks.losses_are_scalar,
        "has batches that average to the full loss": checks.batches_average,
        "has derivatives that agree with finite differences": checks.derivatives_agree,
        "has an inner solution that depends on x": checks.is_bilevel,
        "has a hypergradient that agrees with finite differences": checks.hypergradient_agrees,
        "has finite metrics": checks.metrics_are_finite,
        "has the same losses in float32": checks.float32_agrees,
        "is determined by its parameters": checks.is_deterministic,
    }
    return {title: precision("float64")(check) for title, check in titled.items()}


class DatasetChecks:
    def __init__(self, dataset_class: Any, parameters: dict[str, Any]) -> None:
        self._class, self._parameters = dataset_class, parameters
        self._rng = np.random.default_rng(0)

    def _load(self) -> Task:
        return task_of(self._class.get_instance(**self._parameters))

    @cached_property
    def task(self) -> Task:
        return self._load()

    @property
    def problem(self) -> Problem:
        return self.task.on_device("float64")[0]

    @property
    def levels(self) -> dict[str, FiniteSum]:
        return {"inner": self.problem.inner, "outer": self.problem.outer}

    @cached_property
    def point(self) -> tuple[PyTree, PyTree]:
        """Near the start, where zeros could hide a fault."""
        start = self.problem.inner_var0, self.problem.outer_var0
        return tree.add_scaled(start, 0.3, tuple(map(self._direction, start)))

    def _direction(self, like: PyTree) -> PyTree:
        direction = jax.tree.map(lambda leaf: self._rng.standard_normal(leaf.shape), like)
        return tree.scale(1 / tree.norm(direction), direction)

    def losses_are_scalar(self) -> None:
        start = self.problem.inner_var0, self.problem.outer_var0
        for name, level in self.levels.items():
            try:
                found = on_all(level, *start, order=1)
            except ValueError as error:
                raise CheckFailedError(f"in the {name} problem, {error}.") from error
            require(
                all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(found)),
                f"the {name} loss or its gradient is not finite at the start.",
            )

    def batches_average(self) -> None:
        for name, level in self.levels.items():
            full = on_all(level, *self.point, order=0).value
            for size in BATCH_SIZES:
                average = _mean_over_batches(level, *self.point, size)
                require(
                    np.isclose(average, full, rtol=1e-9, atol=1e-12),
                    f"the {name} loss is {full:.10g} on all samples, but averages {average:.10g} "
                    f"over batches of {size}. A sample's loss must not depend on its batch.",
                )

    def derivatives_agree(self) -> None:
        v = self._direction(self.point[0])
        for name, level in self.levels.items():
            here = on_all(level, *self.point, v, order=2)
            for index, variable in enumerate("zx"):
                moves = list(tree.zeros_like(self.point))
                moves[index] = move = self._direction(self.point[index])
                ahead, behind = (
                    on_all(level, *tree.add_scaled(self.point, step, tuple(moves)), v, order=2)
                    for step in (DIFFERENCE_STEP, -DIFFERENCE_STEP)
                )
                gradient, product = (here.grad_z, here.grad_x)[index], (here.hvp, here.cross)[index]
                what = f"derivative of the {name} loss in {variable}"
                _compare(f"the {what}", tree.dot(gradient, move), ahead.value - behind.value)
                change = tree.dot(tree.sub(ahead.grad_z, behind.grad_z), v)
                _compare(f"the second {what}", tree.dot(product, move), change)

    def is_bilevel(self) -> None:
        z, x = self.point
        require(
            tree.norm(on_all(self.problem.inner, z, x, self._direction(z), order=2).cross) > 0,
            "the inner solution does not depend on x, so the problem is not bilevel.",
        )

    def hypergradient_agrees(self) -> None:
        if not self.task.strongly_convex:
            raise CheckSkippedError("the task is not strongly_convex, so h has no exact gradient.")
        _, x = self.point
        value_function = ValueFunction(self.problem)
        try:
            gradient = value_function.solve(x).gradient
            move = ravel_pytree(x)[1](gradient / np.linalg.norm(gradient))
            ahead, behind = (
                value_function.solve(tree.add_scaled(x, step, move)).value
                for step in (DIFFERENCE_STEP, -DIFFERENCE_STEP)
            )
        except InexactError as error:
            raise CheckFailedError(
                f"the inner problem could not be solved: {error}. If g is not smooth and strongly "
                "convex in z, set strongly_convex=False and give the task a recipe."
            ) from error
        _compare("the hypergradient", np.linalg.norm(gradient), ahead - behind)

    def metrics_are_finite(self) -> None:
        metrics = Evaluator(self.task, "float64")(*self.point)
        require("value_failure" not in metrics, f"near the start, {metrics.get('value_failure')}.")
        bad = [name for name, number in metrics.items() if not np.isfinite(number)]
        require(not bad, f"near the start, these are not finite: {', '.join(bad)}.")

    def float32_agrees(self) -> None:
        """float32 is the default of a run, and its integers have 32 bits too."""
        narrow_point = jax.tree.map(lambda leaf: np.asarray(leaf, np.float32), self.point)
        for name, level in self.levels.items():
            expected = flatten(on_all(level, *self.point, order=1))
            with precision("float32"):
                narrow = getattr(self.task.on_device("float32")[0], name)
                found = flatten(on_all(narrow, *narrow_point, order=1))
            require(
                np.linalg.norm(found - expected) <= FLOAT32_TOLERANCE * np.linalg.norm(expected),
                f"the {name} loss or its gradient changes in float32, where the loss is "
                f"{found[0]:.6g} against {expected[0]:.6g}. Centre and scale the data, and keep "
                "its integers below 2**31.",
            )

    def is_deterministic(self) -> None:
        require(
            self._load().digest == self.task.digest,
            "two loads give different data. Take all randomness from the `rng` of get_task.",
        )


@partial(jax.jit, static_argnames="size")
def _mean_over_batches(level: FiniteSum, z: PyTree, x: PyTree, size: int) -> jax.Array:
    def value(index: jax.Array) -> jax.Array:
        block = level.block(index, size)
        return block.value(z, block.own_part(x))

    return lax.map(value, jnp.arange(level.n_batches(size))).mean()


def _compare(what: str, derivative: Any, difference: Any) -> None:
    expected = difference / (2 * DIFFERENCE_STEP)
    require(
        np.isclose(derivative, expected, rtol=DIFFERENCE_TOLERANCE, atol=1e-8),
        f"{what} is {derivative:.6g} by autodiff and {expected:.6g} by finite differences. Look "
        "for stop_gradient, a wrong custom derivative, or a loss that is not smooth.",
    )
