"""A small bilevel problem, once with hand-derived NumPy oracles and once as a Task.

g(z, x) = mean softplus(a.z + b.x - y) + <exp(C x), z^2> / 2
f(z, x) = mean log cosh(a.z + b.x - y) + RIDGE |x|^2 / 2
"""

from collections import Counter

import helpers
import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import expit

from benchmark_utils.engine.streams import Streams
from benchmark_utils.problems.problem import FiniteSum, Problem
from benchmark_utils.problems.task import Task

# Batches of 5 leave a short batch at both levels, and batches of 6 at neither.
N, M, DIM_Z, DIM_X = 18, 12, 5, 3
RIDGE = 0.2
SEED = 4
ALL = None  # The batch that holds every sample.

_rng = np.random.default_rng(0)
INNER_DATA, OUTER_DATA = (
    (_rng.normal(size=(n, DIM_Z)), _rng.normal(size=(n, DIM_X)), _rng.normal(size=n))
    for n in (N, M)
)
C = 0.3 * _rng.normal(size=(DIM_Z, DIM_X))
Z0, X0 = _rng.normal(size=DIM_Z), _rng.normal(size=DIM_X)


def inner_loss(z, x, sample):
    a, b, y = sample
    return jax.nn.softplus(a @ z + b @ x - y)


def outer_loss(z, x, sample):
    a, b, y = sample
    return jnp.log(jnp.cosh(a @ z + b @ x - y))


def inner_penalty(z, x):
    return jnp.exp(C @ x) @ z**2 / 2


def outer_penalty(z, x):
    return RIDGE * x @ x / 2


def make_task(inner_penalty=inner_penalty, outer_penalty=outer_penalty):
    inner = FiniteSum(inner_loss, INNER_DATA, inner_penalty)
    outer = FiniteSum(outer_loss, OUTER_DATA, outer_penalty)
    return Task(Problem(inner, outer, Z0, X0), strongly_convex=True)


TASK = make_task()


def start(name, task=TASK, **parameters):
    return helpers.start(helpers.solver(name, **parameters), task, "float64", SEED)


def advance(run, iterations):
    """Copies of (z, x) after this many iterations in all."""
    run.step(iterations - run.iterations)
    return run.z, run.x


def calls_made(run):
    return {kind: count for kind, count in run.calls_by_kind.items() if count}


class Level:
    """The oracles take a batch index or ALL, and count the samples that they read."""

    def __init__(self, batch_size, calls):
        self.n = len(self.data[0])
        self.size = self.n if batch_size == "full" else batch_size
        self.n_batches = -(-self.n // self.size)
        self.calls = calls
        self.order = None

    def draw(self):
        return ALL if self.n_batches == 1 else next(self.order)

    def read(self, kind, batch, z, x):
        """The rows a and b, their arguments a.z + b.x - y, and the weight of a row."""
        rows, weight = slice(None), 1 / self.n
        if batch is not ALL:
            rows = slice(batch * self.size, (batch + 1) * self.size)
            weight = self.n_batches / self.n
        a, b, y = (array[rows] for array in self.data)
        if kind:
            self.calls[kind] += len(y)
        return a, b, a @ z + b @ x - y, weight

    def grad_z(self, batch, z, x):
        return self.grad(batch, z, x)[0]

    def grad_x(self, batch, z, x):
        return self.grad(batch, z, x)[1]


class Inner(Level):
    data = INNER_DATA

    def value(self, batch, z, x):
        """Not counted: the rules only ask for a value along with its gradient."""
        _, _, t, weight = self.read(None, batch, z, x)
        return weight * np.logaddexp(0, t).sum() + np.exp(C @ x) @ z**2 / 2

    def grad(self, batch, z, x):
        a, b, t, weight = self.read("inner_grad_calls", batch, z, x)
        slope, scale = weight * expit(t), np.exp(C @ x)
        return slope @ a + scale * z, slope @ b + (scale * z**2 / 2) @ C

    def hvp(self, batch, z, x, v):
        a, _, t, weight = self.read("hvp_calls", batch, z, x)
        return (weight * expit(t) * expit(-t) * (a @ v)) @ a + np.exp(C @ x) * v

    def cross(self, batch, z, x, v):
        a, b, t, weight = self.read("cross_calls", batch, z, x)
        return (weight * expit(t) * expit(-t) * (a @ v)) @ b + (np.exp(C @ x) * z * v) @ C

    def hessian(self, z, x):
        return np.array([self.hvp(ALL, z, x, unit) for unit in np.eye(DIM_Z)])


class Outer(Level):
    data = OUTER_DATA

    def value(self, batch, z, x):
        _, _, t, weight = self.read(None, batch, z, x)
        return weight * np.log(np.cosh(t)).sum() + RIDGE * x @ x / 2

    def grad(self, batch, z, x):
        a, b, t, weight = self.read("outer_grad_calls", batch, z, x)
        slope = weight * np.tanh(t)
        return slope @ a, slope @ b + RIDGE * x


class Oracles:
    """Both levels, fed with the batches and random numbers that a run is given."""

    def __init__(self, batch_size="full", sampling="reshuffle", random_state=1):
        self.calls = Counter()
        self.g, self.f = Inner(batch_size, self.calls), Outer(batch_size, self.calls)
        streams = Streams((self.g.n_batches, self.f.n_batches), sampling, (SEED, random_state))
        inner, outer, bits = streams.slide(np.zeros(3, int))
        self.g.order, self.f.order = iter(inner), iter(outer)
        self.bits = iter(bits.view(np.uint32))

    def uniform(self):
        return int(next(self.bits) >> 8) / 2**24

    def gaussians(self, count):
        words = np.array([next(self.bits), next(self.bits)])
        key = jax.random.wrap_key_data(words, impl="threefry2x32")
        with jax.enable_x64(True):
            return np.array(jax.random.normal(key, (count, DIM_X), "float64"))


_oracles = Oracles()
g, f = _oracles.g, _oracles.f


def inner_solution(x):
    z = np.zeros(DIM_Z)
    for _ in range(30):
        z = z - np.linalg.solve(g.hessian(z, x), g.grad_z(ALL, z, x))
    assert np.linalg.norm(g.grad_z(ALL, z, x)) < 1e-13
    return z


def hypergradient(x):
    z = inner_solution(x)
    f_z, f_x = f.grad(ALL, z, x)
    return f_x - g.cross(ALL, z, x, np.linalg.solve(g.hessian(z, x), f_z))
