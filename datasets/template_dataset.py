"""Copy this file under another name in datasets/; docs/add_a_problem.md explains it."""

import jax
import jax.numpy as jnp
import numpy as np

from benchmark_utils.bilevel_dataset import BilevelDataset
from benchmark_utils.parameters import integer
from benchmark_utils.problems.problem import FiniteSum, Problem, PyTree
from benchmark_utils.problems.task import Task


def squared_error(z: PyTree, x: jax.Array, sample: PyTree) -> jax.Array:
    """The loss of one sample: a scalar."""
    features, target = sample
    return (features @ z["weights"] + z["bias"] - target) ** 2 / 2


def penalty(z: PyTree, x: jax.Array) -> jax.Array:
    return jnp.sum(jnp.exp(x) * z["weights"] ** 2) / 2


class Dataset(BilevelDataset):
    """Ridge regression with one strength per feature, on generated data."""

    name = "template"
    parameters = {"n_samples": [200], "n_features": [20], "random_state": [0]}
    rules = {"n_samples": integer(1), "n_features": integer(1)}

    def get_task(self, rng: np.random.Generator) -> Task:
        shape = (self.n_features,)
        truth = rng.standard_normal(shape) * (rng.random(shape) < 0.3)

        def draw() -> tuple[np.ndarray, np.ndarray]:
            features = rng.standard_normal((self.n_samples, self.n_features))
            return features, features @ truth + rng.standard_normal(self.n_samples)

        problem = Problem(
            inner=FiniteSum(squared_error, draw(), penalty),
            outer=FiniteSum(squared_error, draw()),
            inner_var0={"weights": np.zeros(self.n_features), "bias": np.zeros(())},
            outer_var0=np.zeros(self.n_features),
            outer_bounds=(-8.0, 4.0),
        )
        test_loss = FiniteSum(squared_error, draw())
        return Task(problem, strongly_convex=True, averages={"test_loss": test_loss})
