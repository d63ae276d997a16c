import numpy as np
import pytest
from helpers import SOLVERS
from hypothesis import given
from hypothesis import strategies as st
from toy_results import OBJECTIVE, falling, frame, run

from benchmark_utils.reporting import curves, leaderboard, views
from benchmark_utils.reporting.aggregate import compare
from benchmark_utils.reporting.runs import runs_in
from benchmark_utils.reporting.styles import baselines
from benchmark_utils.reporting.views import Axis


def compared(*files):
    [comparison] = compare([one for file in files for one in runs_in(file)])
    return comparison


def test_seeds_are_pooled_and_the_best_median_wins():
    finals = {0.1: [0.5, 0.4, 0.3, 0.6], 1.0: [0.01, 0.7, 0.8, 0.9]}
    runs = [
        run(f"SOBA[random_state={seed // 2},step_size={step}]", falling(final), seed % 2)
        for step in finals
        for seed, final in enumerate(finals[step])
    ]
    [row] = leaderboard.table(compared(frame(*runs)), 0.55).to_dict("records")
    assert (row["solver"], row["setting"], row["seeds"]) == ("SOBA", "step_size=0.1", 4)
    assert (row["value_low"], row["value"], row["value_high"]) == (0.3, 0.45, 0.6)
    assert (row["calls_to_target"], row["seconds_to_target"]) == (200, 2)


def test_a_diverged_seed_is_the_worst_in_every_metric():
    errors = {"objective_test_error": [0.9, 0.0, np.nan]}
    lucky = [run("A", [1, 0.001, np.inf], seed, **errors) for seed in (0, 1)]
    steady = [run(name, falling(0.5), 2, objective_test_error=0.2) for name in "AB"]
    comparison = compared(frame(*lucky, *steady))
    table = leaderboard.table(comparison, 0.6)
    assert table[["solver", "diverged_seeds", "value", "test_error"]].to_numpy().tolist() == [
        ["B", 0, 0.5, 0.2],
        ["A", 2, np.inf, np.inf],
    ]
    curve = curves.curve(comparison.ranking[1].runs, "value", "oracle_calls")
    np.testing.assert_allclose(curve.median[:3], [1, 0.001, np.inf])


def test_the_target_must_be_held():
    [one] = runs_in(run("A", [1, 0.1, 0.9, 0.1, 0.1]))
    assert curves.cost_to_reach([one], 0.5, "oracle_calls") == 10
    assert curves.cost_to_reach([one], 0.05, "oracle_calls") == np.inf


def test_rounding_noise_does_not_outrank_speed():
    slow, fast = falling(1e-14, rate=0.1), falling(1e-12, rate=1)
    comparison = compared(
        frame(run("Slow", slow), run("Fast", fast), run("Short", falling(1e-3, rate=9)))
    )
    assert [entry.solver for entry in comparison.ranking] == ["Fast", "Slow", "Short"]


@given(st.lists(st.integers(1, 50), min_size=1, max_size=7))
def test_the_median_is_exact_when_seeds_have_different_points(spacings):
    rates = np.linspace(1, 3, len(spacings)) / 1000
    runs = []
    for seed, (rate, spacing) in enumerate(zip(rates, spacings, strict=True)):
        calls = np.append(np.arange(0, 1000, spacing), 1000)
        runs += runs_in(run("A", np.exp(-rate * calls), seed, calls))
    curve = curves.curve(runs, "value", "time")
    expected = np.median(np.exp(-100 * np.outer(rates, curve.cost)), axis=0)
    np.testing.assert_allclose(curve.median, expected)
    assert (curve.low <= curve.median).all()
    assert (curve.median <= curve.high).all()


def test_files_combine_without_splicing_runs():
    old = run("A", falling(0.5))
    rerun = run("A", [1, 0.7, 0.2], calls=np.array([0, 2, 3]), run_date="2027-02-02")
    other_seed = run("A", falling(0.3), base_seed=1)
    for files in ((rerun, old, other_seed), (frame(old, rerun, other_seed, other_seed),)):
        [entry] = compared(*files).ranking
        found = sorted(one.columns["value"].tolist() for one in entry.runs)
        assert found == [[1, 0.7, 0.2], falling(0.3)]


@pytest.mark.parametrize(
    "other", [{"system-processor": "two"}, {"device": "A GPU"}, {"parallel": True}]
)
def test_only_oracle_calls_cross_machines(other):
    comparison = compared(run("A", falling(0.1)), run("B", falling(0.2), **other))
    drawn = [
        (
            axis.cost,
            [e.solver for e in views.view(comparison, comparison.ranking, "value", axis).curves],
        )
        for axis in views.axes_of(comparison)
    ]
    assert drawn[:3] == [("oracle_calls", ["A", "B"]), ("time", ["A"]), ("time", ["B"])]
    seconds = leaderboard.table(comparison, 0.5).filter(like="seconds")
    assert seconds.notna().to_numpy().tolist() == [[True, False], [False, True]]


def test_budgets_are_not_ranked_together_but_exact_metrics_are():
    objectives = [OBJECTIVE, OBJECTIVE.replace("False", "True"), OBJECTIVE.replace("1000", "5")]
    runs = frame(
        *(
            run(name, falling(0.1), objective_name=o)
            for name, o in zip("ABC", objectives, strict=True)
        )
    )
    assert {one.title: list(one.settings) for one in compare(list(runs_in(runs)))} == {
        "toy (max_calls=1000)": ["A", "B"],
        "toy (max_calls=5)": ["C"],
    }


def test_a_z_fitted_to_the_validation_loss_is_not_ranked_by_it():
    def results(metric):
        return frame(
            *(
                run(
                    name,
                    falling(final),
                    **{f"objective_{metric}": falling(final)},
                    objective_z_descends_f=flag,
                )
                for name, final, flag in (("A", 0.1, 1), ("B", 0.5, 0))
            )
        )

    assert [entry.solver for entry in compared(results("validation_loss")).ranking] == ["B"]
    assert [entry.solver for entry in compared(results("value_func")).ranking] == ["A", "B"]


@given(
    st.lists(
        st.sampled_from([0.0, 1e-30, 0.3, 7.0]) | st.floats(-1e3, 1e3, width=32),
        min_size=2,
        max_size=8,
    ),
    st.booleans(),
)
def test_a_log_axis_never_gets_a_value_that_it_cannot_show(values, is_value):
    comparison = compared(run("A", values, objective_other=values))
    view = views.view(
        comparison, comparison.ranking, "value" if is_value else "other", Axis("oracle_calls")
    )
    [curve] = view.curves.values()
    assert len(curve.median) == len(values)
    assert not view.is_log or (0 < view.frame[0] <= curve.median.min())
    assert view.frame[0] <= view.frame[1]


def test_every_solver_has_its_own_colour_and_a_baseline_always_the_same():
    own = [f"Mine {number:02}" for number in range(12)]
    styles = compared(frame(*(run(name, falling(0.1)) for name in [*SOLVERS, *own]))).styles
    assert baselines() == set(SOLVERS)
    assert len({style.colour for style in styles.values()}) == len(SOLVERS) + len(own)
    assert {name for name in styles if styles[name].is_own} == set(own)
    for family in {one.family for one in SOLVERS.values()}:
        members = [name for name in SOLVERS if SOLVERS[name].family == family]
        assert {styles[name].family for name in members} == {family}
        assert len({styles[name].marker for name in members + own[:4]}) == len(members) + 4
    assert compared(run("SABA", falling(0.1))).styles["SABA"] == styles["SABA"]


def test_a_solver_is_drawn_in_the_family_that_it_declares_or_else_in_all():
    families = {"SOBA": None, "SABA": None, "A": "Single loop", "B": "New kind", "C": None}
    comparison = compared(frame(*(run(n, falling(0.1), family=families[n]) for n in families)))
    panels = comparison.families(comparison.ranking)
    assert {name: {entry.solver for entry in panels[name]} for name in panels} == {
        "New kind": {"B", "C"},
        "Single loop": {"SOBA", "A", "C"},
        "Variance reduction": {"SABA", "C"},
    }
