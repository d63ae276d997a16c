"""The search, on curves in closed form."""

import math
from itertools import product

import numpy as np
import pytest
from helpers import SOLVERS
from hypothesis import given
from hypothesis import strategies as st

from benchmark_utils.tuning.grid import Grid
from benchmark_utils.tuning.measurements import Checkpoint
from benchmark_utils.tuning.search import Search

STEPS = [10 ** (k / 2) for k in range(-8, 1)]


def search_on(curve, solver="SOBA", n_seeds=3, is_random=True, **axes):
    """`curve(t, seed, **setting)` for t in (0, 1], from a start of 1."""
    settings = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    grid = Grid(SOLVERS[solver], settings)

    def measure(runs, levels):
        search.cost += len(runs) * 0.5 ** levels[-1]
        points = {}
        for (index, seed), level in product(runs, levels):
            value = curve(0.5**level, seed, **grid.settings[index])
            points[index, seed, level] = Checkpoint(
                value, 2**20 >> level, 0, value == math.inf, is_random
            )
        return points

    search = Search(grid, n_seeds, measure, 1.0, "float32")
    search.cost = 0
    return search


def winner(search, **options):
    best = search.find(**options)
    return search.grid.settings[best]


def sgd(rate, noise):
    """Constant-step SGD: a larger step falls sooner, to a higher floor."""

    def curve(t, seed, step_size, outer_ratio=1.0):
        if step_size > 0.5:
            return math.inf
        steps = step_size, step_size / outer_ratio
        return sum(math.exp(-rate * s * t) / 2 + noise * s * (1 + seed / 100) for s in steps)

    return curve


@given(st.floats(1.5, 5), st.floats(-4, -1))
def test_it_finds_the_exhaustive_winner_at_a_fraction_of_the_cost(log_rate, log_noise):
    curve, axes = (
        sgd(10**log_rate, 10**log_noise),
        {"step_size": STEPS, "outer_ratio": [0.01, 0.1, 1.0, 10.0]},
    )
    quick, full = search_on(curve, **axes), search_on(curve, **axes)
    assert winner(quick) == winner(full, exhaustive=True)
    assert quick.cost < full.cost / 2.5


def test_a_small_step_that_is_last_at_first_wins():
    curve = sgd(rate=1e5, noise=0.01)
    early = sorted(STEPS[:-1], key=lambda step: curve(1 / 16, 0, step))
    best = min(STEPS, key=lambda step: curve(1, 0, step))
    assert early.index(best) >= 5
    assert winner(search_on(curve, step_size=STEPS)) == {"step_size": best}


def test_leaders_that_diverge_late_give_way():
    def curve(t, seed, step_size):
        return math.inf if step_size > 1e-3 and t > 0.5 else math.exp(-100 * step_size * t)

    assert winner(search_on(curve, step_size=STEPS)) == {"step_size": 1e-3}


@pytest.mark.parametrize("exhaustive", [False, True])
def test_diverged_seeds_count_as_the_worst(exhaustive):
    def curve(t, seed, step_size):
        return math.inf if step_size > 0.02 and seed > 0 else math.exp(-step_size * t)

    assert winner(search_on(curve, step_size=STEPS), exhaustive=exhaustive) == {"step_size": 0.01}


def test_a_first_seed_that_diverges_everywhere_does_not_decide():
    def curve(t, seed, step_size):
        return math.inf if seed == 0 else abs(math.log10(step_size) + 2) + 0.5

    assert winner(search_on(curve, step_size=STEPS)) == {"step_size": 0.01}


@pytest.mark.parametrize("exhaustive", [False, True])
def test_a_tie_at_the_precision_floor_goes_to_the_faster(exhaustive):
    def curve(t, seed, step_size):
        rounding = 1e-12 * step_size  # The slower are luckier.
        return math.inf if step_size > 0.5 else math.exp(-3e3 * step_size * t) + rounding

    assert winner(search_on(curve, step_size=STEPS), exhaustive=exhaustive) == {
        "step_size": STEPS[-2]
    }


def test_everything_diverges():
    assert search_on(lambda *_, **__: math.inf, step_size=STEPS).find() is None


def test_a_run_without_randomness_is_not_repeated():
    search = search_on(sgd(100, 0), is_random=False, step_size=STEPS)
    search.find(exhaustive=True)
    assert search.cost < len(STEPS) + 1


def test_edges_are_told_and_extended():
    def curve(t, seed, step_size):
        return 0.1 + (np.log10(step_size) + 4) ** 2 / 100

    search = search_on(curve, step_size=[0.01, 0.1, 1.0])
    assert search.grid.edges(search.find()) == [("step_size", 0.01, 0.001)]
    assert winner(search, max_extensions=1) == {"step_size": 0.001}
    best = search.find(max_extensions=9)
    assert (search.grid.settings[best], search.grid.edges(best)) == ({"step_size": 1e-4}, [])


def test_the_end_of_a_parameters_range_is_no_edge():
    search = search_on(lambda t, seed, momentum: 1 / (1 + momentum), "MA-SOBA", momentum=[0.1, 1.0])
    best = search.find(max_extensions=3)
    assert (len(search.grid), search.grid.edges(best)) == (2, [])


def test_a_small_step_wins_from_beyond_a_local_optimum():
    floors = {1e-4: 0.9, 1e-3: 0.1, 1e-2: 0.6, 0.1: 0.4, 1.0: 0.3, 10.0: 0.5}

    def curve(t, seed, step_size, outer_ratio):
        if outer_ratio > 1:  # These fall the fastest at first, from a blow-up.
            return 2 + 1 / t
        return floors[step_size] + (1 - floors[step_size]) * math.exp(-5e3 * step_size * t)

    search = search_on(curve, step_size=list(floors), outer_ratio=[1.0, 10.0])
    assert winner(search) == {"step_size": 1e-3, "outer_ratio": 1.0}


@pytest.mark.parametrize("exhaustive", [False, True])
def test_one_diverged_seed_loses_to_any_stable_setting(exhaustive):
    def curve(t, seed, step_size):
        return math.inf if step_size > 0.002 and seed == 2 else math.exp(-step_size * t)

    assert winner(search_on(curve, step_size=STEPS), exhaustive=exhaustive) == {"step_size": 0.001}


@given(st.floats(0.3, 0.9), st.sampled_from(STEPS), st.sampled_from([0.01, 0.1, 1.0, 10.0]))
def test_the_setting_that_leaves_a_shared_plateau_wins(leaves_at, best_step, best_ratio):
    """As on ijcnn1, where h rests at 0.38 until x has moved far enough."""

    def curve(t, seed, step_size, outer_ratio):
        if (step_size, outer_ratio) == (best_step, best_ratio) and t > leaves_at:
            return 0.2
        return 0.38 + step_size / 200 + outer_ratio / 2000

    search = search_on(curve, step_size=STEPS, outer_ratio=[0.01, 0.1, 1.0, 10.0])
    assert winner(search) == {"step_size": best_step, "outer_ratio": best_ratio}


def test_a_lucky_first_seed_does_not_decide():
    def curve(t, seed, step_size):
        rank = STEPS.index(step_size)
        if seed == 0:
            return 0.5 + rank / 1000
        return 0.5 if rank == 4 else 0.55

    assert winner(search_on(curve, step_size=STEPS)) == {"step_size": STEPS[4]}


def test_a_neighbour_that_is_far_behind_and_flat_gets_its_whole_budget():
    def curve(t, seed, step_size):
        if step_size == 0.1:
            return 0.1 if t > 0.5 else 0.99
        return 0.5 if step_size > 0.1 else 0.99

    assert winner(search_on(curve, step_size=[1e-4, 1e-3, 1e-2, 0.1, 1.0])) == {"step_size": 0.1}
