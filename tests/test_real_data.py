"""The real data sets are whole, and the published results hold on them."""

import numpy as np
import pytest
from helpers import in_full, solver, start

from benchmark_utils.problems.evaluation import Evaluator


def after(task, n_iterations, name, **parameters):
    run = start(solver(name, **parameters), task, "float32")
    run.step(n_iterations)
    return Evaluator(task, "float32")(run.z, run.x)


@pytest.mark.parametrize(
    ("name", "parameters", "sizes", "z_shape", "x_shape"),
    [
        ("ijcnn1", {}, [49_990, 91_701], (22,), (22,)),
        ("ijcnn1", {"model": "multiclass"}, [49_990, 91_701], (2, 22), (2,)),
        ("covtype", {}, [371_848, 92_962, 116_202], (7, 54), (7,)),
        ("covtype", {"model": "binary"}, [371_848, 92_962, 116_202], (54,), (54,)),
        ("mnist", {}, [20_000, 5_000, 10_000], (10, 784), (20_000,)),
    ],
)
def test_shapes(name, parameters, sizes, z_shape, x_shape, real_task):
    task = real_task(name, **parameters)
    assert [part.n_samples for part in task.averages.values()] == sizes
    assert (task.problem.inner_var0.shape, task.problem.outer_var0.shape) == (z_shape, x_shape)


def test_binary_covtype_is_class_two_against_the_rest(real_task):
    parts = real_task("covtype", model="binary").averages.values()
    assert sum(part.data[1].sum() for part in parts) == 283_301


def test_ijcnn1_is_no_longer_a_time_series(real_task):
    # In the file, feature 14 of a row is feature 13 of the next.
    features = real_task("ijcnn1").problem.inner.data[0]
    for earlier, later in ((12, 13), (13, 12)):
        assert abs(np.corrcoef(features[earlier, :-1], features[later, 1:])[0, 1]) < 0.05


@pytest.mark.parametrize(
    ("name", "n_iterations", "parameters"),
    [
        ("SRBA", 1_400_000, {"step_size": 0.5}),
        in_full("SABA", 2_600_000, {"step_size": 0.25}),
        in_full("AmIGO", 600_000, {"step_size": 0.125, "outer_ratio": 0.1}),
    ],
)
def test_published_settings_on_ijcnn1(name, n_iterations, parameters, real_task):
    assert after(real_task("ijcnn1"), n_iterations, name, **parameters)["value"] <= 0.2045


def test_published_setting_on_mnist(real_task):
    metrics = after(real_task("mnist"), 20_000, "SABA", step_size=0.1, outer_ratio=0.001)
    assert metrics["test_error"] == pytest.approx(0.135, abs=0.007)


@pytest.mark.full
def test_covtype_nears_the_lowest_published_error(real_task):
    metrics = after(real_task("covtype"), 200_000, "SABA", step_size=0.1, outer_ratio=0.1)
    assert 0.27 < metrics["test_error"] < 0.28
