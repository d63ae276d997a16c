"""The update rules in plain NumPy, written from their descriptions and not from the solvers.

A rule takes the oracles `o`, the parameters `p` and `move(x, rate, direction)`, the step on x.
It yields (z, x) after each iteration k = 1, 2, ...
"""

from functools import partial
from itertools import count
from types import SimpleNamespace

import numpy as np
from numpy_problem import ALL, DIM_X, DIM_Z, X0, Z0, M, N, Oracles

V0 = np.zeros(DIM_Z)


def sgd(x, rate, direction):
    return x - rate * direction


class Adam:
    def __init__(self):
        self.k = self.mean = self.square = 0

    def __call__(self, x, rate, direction):
        self.k += 1
        self.mean = 0.9 * self.mean + 0.1 * direction
        self.square = 0.999 * self.square + 0.001 * direction**2
        mean, square = self.mean / (1 - 0.9**self.k), self.square / (1 - 0.999**self.k)
        return x - rate * mean / (np.sqrt(square) + 1e-8)


def ticks(p):
    """What the decaying steps are a power of. It is 1 in the first iteration."""
    return (1 + t / getattr(p, "decay_scale", 1) for t in count())


def own(p, name):
    """A step that is step_size unless it is given."""
    return getattr(p, name, p.step_size)


def descend(o, z, x, rate, n_steps):
    for _ in range(n_steps):
        z = z - rate * o.g.grad_z(o.g.draw(), z, x)
    return z


# SOBA's family. The three directions travel as one vector, to be summed and stored.


def inner_terms(o, i, z, v, x):
    return np.r_[o.g.grad_z(i, z, x), o.g.hvp(i, z, x, v), o.g.cross(i, z, x, v)]


def outer_terms(o, j, z, v, x):
    return np.r_[np.zeros(DIM_Z), *o.f.grad(j, z, x)]


def directions(o, i, j, *u):
    return inner_terms(o, i, *u) + outer_terms(o, j, *u)


def split(d):
    return np.split(d, [DIM_Z, 2 * DIM_Z])


def soba(o, p, move, exponent=1 / 2):
    z, v, x, average = Z0, V0, X0, 0
    momentum = getattr(p, "momentum", 1)
    for k in ticks(p):
        r, s = p.step_size / k**exponent, own(p, "v_step") / k**exponent
        d_z, d_v, d_x = split(directions(o, o.g.draw(), o.f.draw(), z, v, x))
        average = (1 - momentum) * average + momentum * d_x
        z, v, x = z - r * d_z, v - s * d_v, move(x, r / p.outer_ratio, average)
        yield z, x


def saba(o, p, move):
    z, v, x, average = Z0, V0, X0, 0
    r, s, momentum = p.step_size, own(p, "v_step"), getattr(p, "momentum", 1)
    levels = [
        (level, terms, np.zeros((level.n_batches, 2 * DIM_Z + DIM_X)))
        for level, terms in [(o.g, inner_terms), (o.f, outer_terms)]
    ]
    if p.mode_init_memory == "full":
        for level, terms, memory in levels:
            memory[:] = [terms(o, i, z, v, x) for i in range(level.n_batches)]
    while True:
        d = 0
        for level, terms, memory in levels:
            i = level.draw() or 0
            new = terms(o, i, z, v, x)
            d = d + new - memory[i] + memory.mean(axis=0)
            memory[i] = new
        d_z, d_v, d_x = split(d)
        average = (1 - momentum) * average + momentum * d_x
        z, v, x = z - r * d_z, v - s * d_v, move(x, r / p.outer_ratio, average)
        yield z, x


def period(o, p):
    return max(1, int(p.period_frac * (N + M) / o.g.size))


def sarah(o, p, move, resets):
    r, u, previous = p.step_size, (Z0, V0, X0), None
    for reset in resets:
        if reset:
            d = directions(o, ALL, ALL, *u)
        else:
            i, j = o.g.draw(), o.f.draw()
            d = d + directions(o, i, j, *u) - directions(o, i, j, *previous)
        previous = z, v, x = u
        d_z, d_v, d_x = split(d)
        v = v - own(p, "v_step") * d_v
        if p.radius is not None:
            v = v * min(1, p.radius / np.linalg.norm(v))
        u = z - r * d_z, v, move(x, r / p.outer_ratio, d_x)
        yield u[0], u[2]


def srba(o, p, move):
    return sarah(o, p, move, (t % period(o, p) == 0 for t in count()))


def spaba(o, p, move):
    probability = p.probability or o.g.size / (N + M + o.g.size)
    return sarah(o, p, move, (o.uniform() < probability or t == 0 for t in count()))


def nsbo(o, p, move):
    r, z, v, x = p.step_size, Z0, V0, X0
    while True:
        d_z, d_v, d_x = split(directions(o, o.g.draw(), o.f.draw(), z, v, x))
        s, w = r * d_z, r * d_v
        for _ in range(p.n_inner_steps):
            i = o.g.draw()
            s, w = s - r * (o.g.hvp(i, z, x, s) - d_z), w - r * (o.g.hvp(i, z, x, w) - d_v)
        z, v, x = z - s, v - w, move(x, r / p.outer_ratio, d_x)
        yield z, x


def s_tfbo(o, p, move):
    r, z, v, x, squares = p.step_size, Z0, V0, X0, np.ones(3)
    while True:
        d_z, d_v, d_x = split(directions(o, o.g.draw(), o.f.draw(), z, v, x))
        squares += [d_z @ d_z, d_v @ d_v, d_x @ d_x]
        a_z, a_v, a_x = np.sqrt(squares)
        phi = max(a_z, a_v)
        z, v = z - r * d_z / a_z, v - r * d_v / phi
        x = move(x, r / p.outer_ratio / (a_x * phi), d_x)
        yield z, x


def amigo(o, p, move):
    r, z, v, x = p.step_size, Z0, V0, X0
    while True:
        z = descend(o, z, x, r, p.n_inner_steps)
        f_z, f_x = o.f.grad(o.f.draw(), z, x)
        for _ in range(p.n_inner_steps):
            v = v - own(p, "v_step") * (o.g.hvp(o.g.draw(), z, x, v) + f_z)
        x = move(x, r / p.outer_ratio, f_x + o.g.cross(o.g.draw(), z, x, v))
        yield z, x


def fsla(o, p, move):
    z, v, x = previous = Z0, V0, X0
    d = 0

    def d_x(i, j, z, v, x):
        return o.f.grad_x(j, z, x) + o.g.cross(i, z, x, v)

    for k in ticks(p):
        r = p.step_size / k**0.5
        d_z = o.g.grad_z(o.g.draw(), z, x)
        d_v = o.g.hvp(o.g.draw(), z, x, v) + o.f.grad_z(o.f.draw(), z, x)
        z, v = z - r * d_z, v - own(p, "v_step") / k**0.5 * d_v
        i, j = o.g.draw(), o.f.draw()
        # The first iteration costs as much as the others.
        eta = 1 if k == 1 else min(own(p, "eta") / k**0.5, 1)
        d = d_x(i, j, z, v, x) + (1 - eta) * (d - d_x(i, j, *previous))
        previous = z, v, x
        x = move(x, r / p.outer_ratio, d)
        yield z, x


# Neumann series: the whole sum with n_shia_steps, one random term with n_hia_steps.


def draw_series(o, p):
    """The batches of one hypergradient: the outer one, the products' and that of J."""
    depth = p.n_shia_steps if "n_shia_steps" in vars(p) else int(o.uniform() * p.n_hia_steps)
    return o.f.draw(), [o.g.draw() for _ in range(depth)], o.g.draw()


def series_hypergradient(o, p, batches, z, x):
    j, products, i = batches
    f_z, f_x = o.f.grad(j, z, x)
    s, terms = own(p, "neumann_step"), [f_z]
    for batch in products:
        terms.append(terms[-1] - s * o.g.hvp(batch, z, x, terms[-1]))
    total = sum(terms) if "n_shia_steps" in vars(p) else p.n_hia_steps * terms[-1]
    return f_x - o.g.cross(i, z, x, s * total)


def two_loops(o, p, move, z_exponent, x_exponent):
    r, z, x = p.step_size, Z0, X0
    for k in ticks(p):
        z = descend(o, z, x, r / k**z_exponent, getattr(p, "n_inner_steps", 1))
        d = series_hypergradient(o, p, draw_series(o, p), z, x)
        x = move(x, r / p.outer_ratio / k**x_exponent, d)
        yield z, x


def estimate(o, p, i, batches, z, x):
    return np.r_[o.g.grad_z(i, z, x), series_hypergradient(o, p, batches, z, x)]


def storm(o, p, move):
    z, x = previous = Z0, X0
    d = 0
    for k in ticks(p):
        e = partial(estimate, o, p, o.g.draw(), draw_series(o, p))
        eta = 1 if k == 1 else p.eta / k ** (2 / 3)  # The first iteration costs as much as any.
        d = e(z, x) + (1 - eta) * (d - e(*previous))
        previous, r = (z, x), p.step_size / k ** (1 / 3)
        z, x = z - r * d[:DIM_Z], move(x, r / p.outer_ratio, d[DIM_Z:])
        yield z, x


def vrbo(o, p, move):
    r, z, x = p.step_size, Z0, X0
    for t in count():
        if t % period(o, p) == 0:
            d = estimate(o, p, ALL, (ALL, [ALL] * p.n_shia_steps, ALL), z, x)
        previous = z, x
        x = move(x, r / p.outer_ratio, d[DIM_Z:])
        for inner_step in range(1, p.n_inner_steps + 1):
            e = partial(estimate, o, p, o.g.draw(), draw_series(o, p))
            d = d + e(z, x) - e(*previous)
            previous = z, x
            if inner_step < p.n_inner_steps:
                z = z - r * d[:DIM_Z]
        yield z, x


# Methods without second derivatives.


def f2sa(o, p, move):
    z, y, x, lmbda = Z0, Z0, X0, p.lmbda0
    for k in ticks(p):
        r, a = p.step_size / k ** (4 / 7), p.step_size / k ** (5 / 7)
        b = own(p, "y_step") / k ** (5 / 7)
        for _ in range(p.n_inner_steps):
            z = z - r * o.g.grad_z(o.g.draw(), z, x)
            y = y - b * (o.f.grad_z(o.f.draw(), y, x) + lmbda * o.g.grad_z(o.g.draw(), y, x))
        i = o.g.draw()
        gap = o.g.grad_x(i, y, x) - o.g.grad_x(i if p.share_batch else o.g.draw(), z, x)
        x = move(x, a / p.outer_ratio, o.f.grad_x(o.f.draw(), y, x) + lmbda * gap)
        lmbda += p.delta_lmbda / k ** (6 / 7) / getattr(p, "decay_scale", 1)
        yield z, x


def f2ba(o, p, move):
    r, z, y, x = p.step_size, Z0, Z0, X0
    while True:
        for _ in range(p.n_inner_steps):
            z = z - r * o.g.grad_z(ALL, z, x)
            y = y - r * (o.f.grad_z(ALL, y, x) / p.lmbda + o.g.grad_z(ALL, y, x))
        gap = o.g.grad_x(ALL, y, x) - o.g.grad_x(ALL, z, x)
        x = move(x, r / p.outer_ratio, o.f.grad_x(ALL, y, x) + p.lmbda * gap)
        yield z, x


def meha(o, p, move):
    r, z, y, x = p.step_size, Z0, Z0, X0
    for k in ticks(p):
        c = p.c0 * k**p.c_exponent
        y = y - own(p, "y_step") * (o.g.grad_z(ALL, y, x) + (y - z) / p.tau)
        d = o.f.grad_x(ALL, z, x) / c + o.g.grad_x(ALL, z, x) - o.g.grad_x(ALL, y, x)
        x = move(x, r / p.outer_ratio, d)
        z = z - r * (o.f.grad_z(ALL, z, x) / c + o.g.grad_z(ALL, z, x) - (z - y) / p.tau)
        yield z, x


def bome(o, p, move):
    r, z, x = p.step_size, Z0, X0
    while True:
        y = descend(o, z, x, r, p.n_inner_steps)
        q = o.g.value(ALL, z, x) - o.g.value(ALL, y, x)
        g_z, g_x = o.g.grad(ALL, z, x)
        grad_q = np.r_[g_z, g_x - o.g.grad_x(ALL, y, x)]
        grad_f = np.concatenate(o.f.grad(ALL, z, x))
        phi = p.eta * {"grad_norm": grad_q @ grad_q, "value": q}[p.choice_phi]
        d = grad_f + max(0, phi - grad_f @ grad_q) / (grad_q @ grad_q + 1e-20) * grad_q
        z, x = z - r * d[:DIM_Z], move(x, r / p.outer_ratio, d[DIM_Z:])
        yield z, x


def pzobo(o, p, move):
    r, z, x = p.step_size, Z0, X0
    while True:
        w = o.gaussians(p.n_gaussian_vectors)
        shifted = np.array([descend(o, z, x + p.mu * row, r, p.n_inner_steps) for row in w])
        z = descend(o, z, x, r, p.n_inner_steps)
        f_z, f_x = o.f.grad(ALL, z, x)
        x = move(x, r / p.outer_ratio, f_x + (shifted - z) / p.mu @ f_z @ w / len(w))
        yield z, x


# Full-batch methods with second derivatives.


def itd(o, p, move):
    r, z, x = p.step_size, Z0, X0
    while True:
        path = [z if p.warm_start else Z0]
        for _ in range(p.n_inner_steps):
            path.append(descend(o, path[-1], x, r, 1))
        z = path.pop()
        adjoint, d = o.f.grad(ALL, z, x)
        for point in reversed(path):
            d = d - r * o.g.cross(ALL, point, x, adjoint)
            adjoint = adjoint - r * o.g.hvp(ALL, point, x, adjoint)
        x = move(x, p.step_size_outer, d)
        yield z, x


def lancbio(o, p, move):
    """Without the restart on an exhausted space, so for periods below the size of z."""
    r, z, v, x = p.step_size, Z0, V0, X0
    for t in count():
        z = descend(o, z, x, r, 1)
        f_z, f_x = o.f.grad(ALL, z, x)
        if t % p.restart_period == 0:
            v_start, w = v, o.g.hvp(ALL, z, x, v)
            q, q_previous = -(f_z + w) / np.linalg.norm(f_z + w), 0
            basis, alphas, betas = [], [], [0]
        residual = o.g.hvp(ALL, z, x, q) - betas[-1] * q_previous
        alphas.append(q @ residual)
        basis.append(q)
        tridiagonal = np.diag(alphas) + np.diag(betas[1:], 1) + np.diag(betas[1:], -1)
        v = v_start + np.linalg.solve(tridiagonal, np.array(basis) @ (-f_z - w)) @ basis
        residual = residual - alphas[-1] * q
        betas.append(np.linalg.norm(residual))
        q_previous, q = q, residual / betas[-1]
        x = move(x, r / p.outer_ratio, f_x + o.g.cross(ALL, z, x, v))
        yield z, x


RULES = {
    "SOBA": soba,
    "MA-SOBA": partial(soba, exponent=0),
    "SABA": saba,
    "MA-SABA": saba,
    "SRBA": srba,
    "SPABA": spaba,
    "NSBO": nsbo,
    "S-TFBO": s_tfbo,
    "AmIGO": amigo,
    "FSLA": fsla,
    "StocBiO": partial(two_loops, z_exponent=0, x_exponent=0),
    "BSA": partial(two_loops, z_exponent=1 / 2, x_exponent=1 / 2),
    "TTSA": partial(two_loops, z_exponent=2 / 5, x_exponent=3 / 5),
    "MRBO": storm,
    "SUSTAIN": storm,
    "VRBO": vrbo,
    "F2SA": f2sa,
    "F2BA": f2ba,
    "MEHA": meha,
    "BOME": bome,
    "PZOBO": pzobo,
    "ITD": itd,
    "LancBiO": lancbio,
}


def transcribe(name, outer_optimizer="sgd", **parameters):
    """The iterates of a rule, and the counter of the calls that it has made so far."""
    shared = parameters.keys() & {"batch_size", "sampling", "random_state"}
    oracles = Oracles(**{key: parameters[key] for key in shared})
    move = {"sgd": sgd, "adam": Adam()}[outer_optimizer]
    return RULES[name](oracles, SimpleNamespace(**parameters), move), oracles.calls
