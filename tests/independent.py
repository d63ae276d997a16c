"""h by hand-derived formulas in NumPy and SciPy, which share nothing with the product's solves."""

import numpy as np
from scipy.linalg import solve
from scipy.optimize import minimize
from scipy.special import expit, logsumexp, softmax


def rows_and_labels(level):
    features, labels = level.data
    reader = level.loss.args[0].args[0]
    rows = np.asarray(reader.values(features))
    return rows.T if level.sample_axis else rows, labels


def cross_entropy(z, rows, labels):
    scores = rows @ z.T
    return logsumexp(scores, 1) - scores[np.arange(len(rows)), labels]


def _softmax_objective(z, rows, labels, weights, strengths):
    residuals = softmax(rows @ z.T, 1)
    residuals[np.arange(len(rows)), labels] -= 1
    value = weights @ cross_entropy(z, rows, labels) + np.sum(strengths * z**2) / 2
    return value, (residuals * weights[:, None]).T @ rows + strengths * z


def cleaning(task, x, reg):
    """By SciPy's L-BFGS-B, to the limit of float64."""
    train, held_out = map(rows_and_labels, (task.problem.inner, task.problem.outer))
    shape, weights = task.problem.inner_var0.shape, expit(np.asarray(x, float)) / len(x)

    def objective(flat):
        value, gradient = _softmax_objective(flat.reshape(shape), *train, weights, 2 * reg)
        return value, gradient.ravel()

    options = {"ftol": 0, "gtol": 1e-11, "maxiter": 5000}
    z = minimize(objective, np.zeros(shape).ravel(), jac=True, method="L-BFGS-B", options=options).x
    return cross_entropy(z.reshape(shape), *held_out).mean()


def per_class(task, strengths, z=None):
    """(h, z*) by Newton's method with the Hessian of all the samples. Any start gives the same."""
    (rows, labels), held_out = map(rows_and_labels, (task.problem.inner, task.problem.outer))
    z = np.zeros_like(task.problem.inner_var0) if z is None else z
    (k, d), arguments = (
        z.shape,
        (rows, labels, np.full(len(rows), 1 / len(rows)), strengths[:, None]),
    )
    for _ in range(200):
        value, gradient = _softmax_objective(z, *arguments)
        p, hessian = softmax(rows @ z.T, 1), np.zeros((k, d, k, d))
        for a, b in zip(*np.triu_indices(k), strict=True):
            block = (rows.T * (p[:, a] * ((a == b) - p[:, b]))) @ rows / len(rows)
            hessian[a, :, b] = hessian[b, :, a] = block
        hessian = hessian.reshape(k * d, -1) + np.diag(np.repeat(strengths, d))
        scale = np.sqrt(np.diag(hessian))
        step = solve(hessian / scale / scale[:, None], gradient.ravel() / scale) / scale
        step, length = step.reshape(k, d), 1.0
        while _softmax_objective(z - length * step, *arguments)[0] > value + 1e-15:
            length /= 2
        before, z = z, z - length * step
        h, earlier = (cross_entropy(one, *held_out).mean() for one in (z, before))
        if length == 1 and abs(h - earlier) < 1e-9 and np.sum(step * gradient) < 1e-15:
            return h, z
    raise AssertionError("Newton's method did not converge")


def per_feature(train, held_out, strengths):
    """h of the logistic model, by Newton's method."""
    (a, y), (b, t), z = train, held_out, np.zeros(len(strengths))
    for _ in range(100):
        p = expit(a @ z)
        hessian = a.T * (p * (1 - p)) @ a / len(a) + np.diag(strengths)
        z -= np.linalg.solve(hessian, a.T @ (p - y) / len(a) + strengths * z)
    return np.logaddexp(0, (1 - 2 * t) * (b @ z)).mean()


def ridge(train, held_out, strength):
    (a, y), (b, t) = train, held_out
    z = np.linalg.solve(a.T @ a / len(a) + strength * np.eye(a.shape[1]), a.T @ y / len(a))
    return np.mean((b @ z - t) ** 2) / 2
