"""The bridge between the engine and benchopt."""

import math
from abc import abstractmethod
from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar

import jax
import numpy as np
from benchopt import BaseSolver

from benchmark_utils.engine.oracles import Level
from benchmark_utils.engine.outer_optimizer import OPTIMIZERS
from benchmark_utils.engine.run import Run
from benchmark_utils.engine.settings import Settings
from benchmark_utils.engine.streams import SAMPLINGS
from benchmark_utils.parameters import (
    NONE,
    POSITIVE,
    SEED,
    CheckedParameters,
    Rule,
    integer,
    one_of,
)
from benchmark_utils.problems.problem import Problem, PyTree

__all__ = ["Level", "PyTree", "Settings", "StochasticJaxSolver"]

# Every solver has these; they do not reach `init` and `step`.
RUN_PARAMETERS = {"eval_freq": [None], "random_state": [1]}


def geometric_interval(iterations: int) -> int:
    """Finer once a run is under way; benchopt's 100 points still cover the longest one."""
    return max(1, math.ceil(iterations / (2 if iterations < 1000 else 4)))


class StochasticJaxSolver(CheckedParameters, BaseSolver):
    """A method given by a pure `init` and `step`. Without `batch_size`, it is full batch."""

    sampling_strategy = "callback"
    # True if the reported z also descends f, so that f(z, x) can fall far below h(x).
    z_descends_f = False
    rules: ClassVar[dict[str, Rule]] = {
        "step_size": POSITIVE,
        "outer_ratio": POSITIVE,
        "batch_size": integer(1, 10**18) | one_of("full"),
        "step_size_outer": POSITIVE,
        "n_inner_steps": integer(1),
        "n_shia_steps": integer(0),
        "n_hia_steps": integer(1),
        "period_frac": POSITIVE,
        "radius": POSITIVE | NONE,
        "outer_optimizer": one_of(*OPTIMIZERS),
        "sampling": one_of(*SAMPLINGS),
        "eval_freq": integer(1) | NONE,
        "random_state": SEED,
    }

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.parameters = RUN_PARAMETERS | cls.parameters

    @abstractmethod
    def init(self, z: PyTree, x: PyTree, inner: Level, outer: Level, hp: Settings) -> Any:
        """The state before the first iteration: any pytree, usually a NamedTuple."""

    @abstractmethod
    def step(self, state: Any, t: jax.Array, inner: Level, outer: Level, hp: Settings) -> Any:
        """The state after iteration t, which counts from 0."""

    def iterates(self, state: Any) -> tuple[PyTree, PyTree]:
        """(z, x): the fields of these names, in the state or in its `point`."""
        point = getattr(state, "point", state)
        return point.z, point.x

    @classmethod
    @cache
    def method(cls) -> "StochasticJaxSolver":
        """An instance without parameters, so that none can be frozen into compiled code."""
        return object.__new__(cls)

    def __getattr__(self, name: str) -> Any:
        hint = f"; in init and step, read hp.{name}" if name in self.defaults() else ""
        raise AttributeError(f"solver {self.name} has no attribute {name!r}{hint}")

    def hyperparameters(self) -> dict[str, Any]:
        return {name: value for name, value in self.checked().items() if name not in RUN_PARAMETERS}

    def create_run(self, problem: Problem, seed: int, **batch: np.ndarray) -> Run:
        """`batch` replaces floats by vectors, to run one setting per entry."""
        hp = self.hyperparameters() | batch
        return Run(self.method(), problem, hp, (seed, self.checked()["random_state"]))

    def repetition_seed(self) -> int:
        # Only the repetition enters the seed, so all settings of a grid share their batches.
        return int(self.get_seed(use_repetition=True))

    def set_objective(self, problem: Problem) -> None:
        self._problem, self._seed = problem, self.repetition_seed()

    def pre_run_hook(self, callback: Any) -> None:
        # benchopt calls this off the clock in every repetition, unlike `warm_up`.
        self._run = self.create_run(self._problem, self._seed)
        self._run.warm_up()

    def run(self, callback: Callable[[], bool]) -> None:
        budget = self._objective.budget
        while callback():
            done = self._run.iterations
            self._run.advance(done + (self.eval_freq or geometric_interval(done)), *budget)

    def get_next(self, stop_val: int) -> int:
        """Evaluate at every callback: `run` does the spacing."""
        return stop_val + 1

    def get_result(self) -> dict[str, Any]:
        run = self._run
        inner_var, outer_var = run.iterates
        return {
            "inner_var": inner_var,
            "outer_var": outer_var,
            "iterations": run.iterations,
            "oracle_calls": run.oracle_calls,
            **run.calls_by_kind,
            "compile_time": run.program.compile_time,
            "state_bytes": run.program.state_bytes,
            "z_descends_f": int(self.z_descends_f),
        }
