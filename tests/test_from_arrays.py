import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

import bilevel_bench as bb
from benchmark_utils.problems.evaluation import Evaluator

RNG = np.random.default_rng(0)
X = np.round(RNG.standard_normal((60, 4)) * [1, 5, 1, 1] + [0, 3, 0, 0]) * (
    RNG.random((60, 4)) < 0.7
)
CLASSES, REAL = np.arange(60) % 3, X @ [1, 0.2, 0, -2] + 5 + RNG.standard_normal(60)
FRAME = pd.DataFrame(X, columns=list("abcd"))


@given(seed=st.integers(0, 10**6), is_sparse=st.booleans())
def test_ridge_regression_matches_scikit_learn(seed, is_sparse):
    x = np.random.default_rng(seed).uniform(-6, 3, 4)
    parts = [(X[rows], REAL[rows]) for rows in (slice(35), slice(35, 50), slice(50, 60))]
    train, validation, test = [(sparse.csr_array(a) if is_sparse else a, b) for a, b in parts]
    task = bb.from_arrays(*train, validation=validation, test=test)
    if not is_sparse:
        scale, targets = StandardScaler().fit(X[:35]).transform, REAL[:35]
        parts = [(scale(a), (b - targets.mean()) / targets.std()) for a, b in parts]
    # Scaling the features turns one strength per feature into a single one.
    factors = np.exp(-x / 2)
    z = Ridge(alpha=35, fit_intercept=False).fit(parts[0][0] * factors, parts[0][1]).coef_ * factors
    metrics = Evaluator(task, "float64")(z, x)
    expected = [np.mean((a @ z - b) ** 2) / 2 for a, b in parts]
    assert [metrics[k] for k in ("train_loss", "value", "test_loss")] == pytest.approx(expected)
    assert metrics["inner_distance"] < 1e-16


def test_learned_strengths_single_out_the_useless_feature():
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((60, 20))
    task = bb.from_arrays(rows, 3 * rows[:, 0] + rng.standard_normal(60))
    result = bb.solve(task, "SOBA", step_size=0.3, outer_ratio=0.01, max_calls=1e6)
    assert result.x.argmin() == 0
    assert result.value < 0.8 * result.curve.value[0]


@pytest.mark.parametrize(
    ("features", "labels"),
    [
        (X.tolist(), CLASSES.tolist()),
        (X.astype(">f8"), CLASSES.astype(">i4")),
        (X.astype(np.float32), CLASSES.astype(float)),
        (np.asfortranarray(X.astype(int)), 10 * CLASSES[:, None] - 7),
        (X.astype(object), np.array(["ant", "bee", "cat"])[CLASSES]),
        (FRAME, pd.Series(list("xyz"))[CLASSES].reset_index(drop=True)),
        (FRAME.astype({"a": "Int64", "b": "Float32"}), pd.Categorical(CLASSES, [2, 5, 1, 0])),
        (FRAME.set_axis(range(60, 0, -1)), pd.DataFrame({"y": CLASSES}, range(60, 0, -1))),
    ],
    ids=range(8),
)
def test_every_form_of_the_same_data_gives_the_same_task(features, labels):
    found, expected = bb.from_arrays(features, labels).problem, bb.from_arrays(X, CLASSES).problem
    for ours, theirs in zip(found.inner.data, expected.inner.data, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_sparse_data_gives_the_dense_losses(form):
    dense = bb.from_arrays(X, CLASSES, standardise=False, task="cleaning").problem
    found = bb.from_arrays(form(X), CLASSES, task="cleaning").problem
    point = np.arange(12.0).reshape(3, 4) / 10, np.linspace(-1, 1, 38)
    assert found.inner.value(*point) == pytest.approx(dense.inner.value(*point))


def test_held_out_columns_are_matched_by_name_and_the_callers_arrays_are_not_kept():
    rows, labels = X.copy(), CLASSES.copy()
    tasks = [
        bb.from_arrays(FRAME, CLASSES, validation=(FRAME[list("dbca")], CLASSES)),
        bb.from_arrays(rows, labels, validation=(rows, labels)),
    ]
    rows[:], labels[:] = 0, 0
    assert tasks[0].digest == tasks[1].digest


@pytest.mark.parametrize(
    ("y", "options", "shape"),
    [
        (CLASSES > 0, {}, (4,)),
        (CLASSES, {}, (3, 4)),
        (CLASSES, {"targets": "real"}, (4,)),
        (CLASSES / 2, {"targets": "classes"}, (3, 4)),
        (np.round(10 * REAL), {}, (4,)),
    ],
)
def test_the_model_follows_the_targets(y, options, shape):
    assert bb.from_arrays(X, y, **options).problem.inner_var0.shape == shape


def spoilt(array, value):
    array = np.array(array, float)
    array[(7, 2)[: array.ndim]] = value
    return array


@pytest.mark.parametrize(
    ("features", "y", "options", "message"),
    [
        (X, CLASSES[:50], {}, "X has 60 rows, but y has 50 entries"),
        (spoilt(X, np.nan), CLASSES, {}, "X has a NaN or infinite value in row 7, column 2"),
        (sparse.csr_array(spoilt(X, np.inf)), CLASSES, {}, "X has a NaN .* row 7, column 2"),
        (np.ma.masked_equal(spoilt(X, 99), 99), CLASSES, {}, "X has a NaN .* row 7, column 2"),
        (FRAME.assign(b=pd.array([None] + [1] * 59)), CLASSES, {}, "row 0, column 'b'"),
        (X, spoilt(REAL, np.nan), {}, "y has a NaN, infinite or missing value in row 7"),
        (X, ["a", None] * 30, {}, "y has a NaN, infinite or missing value in row 1"),
        (FRAME.assign(city="Oslo"), CLASSES, {}, "column 'city' of X holds text"),
        (FRAME.assign(day=pd.Timestamp(0)), CLASSES, {}, "column 'day' of X holds text or other"),
        ([[1.0, "one"]] * 60, CLASSES, {}, "column 1 of X holds text"),
        ([[1.0, 2.0], [3.0]] * 30, CLASSES, {}, "rows of X must all have the same length"),
        (X * 1j, CLASSES, {}, "X holds complex numbers"),
        (X[:, 0], CLASSES, {}, r"X must have rows of features, but its shape is \(60,\)"),
        (X, X, {}, "y must have one entry per row"),
        (X, np.ones(60), {}, "y has a single class"),
        (X[:3], CLASSES[:3], {}, "X has 3 rows"),
        (FRAME, pd.Series(CLASSES)[::-1], {}, "X and y have the same index in another order"),
        (np.tile(X, (5, 1)), 18 + np.arange(300) % 40, {}, "Pass targets='classes' or"),
        (X, REAL, {"task": "cleaning"}, "task='cleaning' with model='linear' needs classes"),
        (X, ["a", "b"] * 30, {"targets": "real"}, "y must hold real numbers"),
        (X, CLASSES, {"validation": (X[:, :3], CLASSES)}, "the X of validation has 3 columns"),
        (X, CLASSES, {"validation": (X, CLASSES + 1)}, "the y of validation has the class 3"),
        (
            FRAME,
            CLASSES,
            {"validation": (FRAME.rename(columns=str.upper), CLASSES)},
            "same columns",
        ),
        (X, CLASSES, {"test": (X, CLASSES)}, "test needs validation"),
        (sparse.csr_array(X), CLASSES, {"standardise": True}, "would make the sparse X dense"),
        (X, CLASSES, {"standardize": True}, "Did you mean standardise"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_arrays_are_named(features, y, options, message):
    with pytest.raises(bb.InputError, match=message):
        bb.from_arrays(features, y, **options)
