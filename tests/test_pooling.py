"""A row of a report is one method, on one problem, under one budget."""

import math
from itertools import product

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT
from hypothesis import given, settings
from hypothesis import strategies as st
from test_search import search_on
from toy_results import CALLS, OBJECTIVE, falling, frame, run

import bilevel_bench as bb
from benchmark_utils.reporting import leaderboard, views
from benchmark_utils.reporting.aggregate import compare
from benchmark_utils.reporting.notes import notes_on
from benchmark_utils.reporting.runs import runs_in


def recent(solver, values, repetition=0, day=1, **columns):
    """A run in the current format."""
    recorded = {"format": 2, "ranked_by": "value_func", "data_digest": "d", "solver_digest": "a"}
    return run(solver, values, repetition, **recorded | {"run_date": f"2027-01-{day:02}"} | columns)


def compared(*runs):
    return compare(list(runs_in(frame(*runs))))


def rows(comparison):
    table = leaderboard.table(comparison, 0)
    return {row.solver: (row.value, row.seeds) for row in table.itertuples()}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"solver_digest": "a"}, {"solver_digest": "b"}),
        ({"program_digest": "p"}, {"program_digest": "q"}),  # A file that it reads has changed.
        ({"solver_digest": None, "format": None}, {}),
    ],
)
def test_only_the_newest_code_of_a_solver_is_shown(old, new):
    [comparison] = compared(
        *(recent("Mine[rate=1.0]", falling(0.024), seed, day=1, **old) for seed in range(5)),
        recent("Mine[rate=2.0]", falling(0.01), day=1, **old),
        recent("Other", falling(0.5), day=1),
        *(recent("Mine[rate=1.0]", falling(37), seed, day=2, **new) for seed in range(2)),
    )
    assert rows(comparison) == {"Other": (0.5, 1), "Mine": (37, 2)}
    assert "only those of the newest code are shown: Mine." in str(notes_on(comparison))


def test_other_sources_of_the_same_program_are_the_same_code():
    [comparison] = compared(
        recent("Mine", falling(0.1), 0, day=1, solver_digest="a", program_digest="p"),
        recent("Mine", falling(0.1), 1, day=2, solver_digest="b", program_digest="p"),
    )
    assert rows(comparison) == {"Mine": (0.1, 2)}


@pytest.mark.parametrize(
    "other",
    [
        recent("SABA", falling(0.678), data_digest="e"),
        recent("SABA", falling(0.678), ranked_by="retrained_loss"),
        run("SABA", falling(0.678), objective_validation_loss=falling(0.678)),
        run("SABA", [0.9, *falling(0.678)[1:]], objective_value_func=[0.9, *falling(0.678)[1:]]),
    ],
    ids=["data", "metric", "format 1 with another metric", "format 1 with another start"],
)
def test_other_data_or_another_metric_gets_its_own_table(other):
    found = compared(recent("SOBA", falling(0.335)), other)
    assert sorted(list(one.settings) for one in found) == [["SABA"], ["SOBA"]]
    assert found[0].title != found[1].title
    assert f"reported apart: {found[1].title}" in str(notes_on(found[0]))


def test_a_file_of_format_1_joins_runs_of_its_metric_and_start():
    older = run("SABA", falling(0.2), objective_value_func=falling(0.2))
    [comparison] = compared(older, recent("Mine", falling(0.1)))
    assert list(rows(comparison)) == ["Mine", "SABA"]


def test_seconds_on_another_machine_are_another_budget():
    timed = {"objective_name": "Bilevel Optimization[max_calls=None,max_time=10.0]"}
    others = {"system-processor": "fast chip"}, {"parallel": True}
    found = compared(
        *(recent("A", falling(0.1), k, **timed, **o) for k, o in enumerate([{}, *others]))
    )
    assert [len(one.runs) for one in found] == [1, 1, 1]


@pytest.mark.parametrize("name", ["SABA", "A name so long that a legend must shorten it"])
def test_adam_is_a_row_of_its_own_in_every_output(name, tmp_path):
    frame(
        recent(f"{name}[outer_optimizer=sgd]", falling(0.3)),
        recent(f"{name}[outer_optimizer=adam]", falling(0.1), day=2),
    ).to_parquet(tmp_path / "results.parquet")
    report = bb.read_results(tmp_path / "results.parquet")
    assert report.table.set_index("solver").value.to_dict() == {f"{name} + Adam": 0.1, name: 0.3}
    legend = [text.get_text() for text in report.plot().get_legend().texts]
    assert [text.endswith(" + Adam") for text in legend] == [True, False]
    page = report.save(tmp_path / "report")
    for file in (page, page.with_name("toy_table.tex"), page.with_name("toy_table.csv")):
        assert f"{name} + Adam" in file.read_text("utf-8")


@pytest.mark.parametrize("seed", [{"repetition": 5}, {"base_seed": 1}])
def test_another_spacing_is_not_another_setting(seed):
    five = (recent("A[eval_freq=None]", falling(0.5), k) for k in range(5))
    [comparison] = compared(*five, recent("A[eval_freq=7]", falling(0.1), day=2, **seed))
    assert rows(comparison) == {"A": (0.5, 6)}


@pytest.mark.parametrize("lost", [math.inf, math.nan], ids=["diverged", "no value"])
def test_a_setting_that_loses_a_seed_does_not_win(lost):
    finals = {"A[a=1]": [0.1, 0.1, lost], "A[a=2]": [0.5] * 3}
    [comparison] = compared(
        *(recent(s, [*falling(0.1)[:-1], v], k) for s in finals for k, v in enumerate(finals[s]))
    )
    assert rows(comparison) == {"A": (0.5, 3)}


@pytest.mark.parametrize(("calls", "expected"), [(7500, 0.6), (1320, 0.6), (1005, 0.1)])
def test_a_stored_run_past_its_budget_is_scored_within_it(calls, expected):
    [comparison] = compared(run("HOAG", [1, 0.6, 0.1], calls=np.array([0, 700, calls])))
    assert rows(comparison) == {"HOAG": (expected, 1)}
    assert len(comparison.runs[0].recorded["value"]) == 3


def test_a_stored_run_that_the_default_time_ended_is_cut():
    name = OBJECTIVE.replace("max_time=None", "max_time=10.0")
    [comparison] = compared(
        run("SABA", [1, 0.1], objective_name=name, stop_reason="max_time"),
        run("SOBA", falling(0.5), objective_name=name, stop_reason="max_calls"),
    )
    assert leaderboard.table(comparison, 0).status.tolist() == ["ranked", "cut"]


@pytest.mark.parametrize("other", ["A[a=1]", "A[a=2]"], ids=["seed", "setting"])
def test_what_diverged_before_a_cut_does_not_stand_for_the_solver(other):
    cut = (
        recent("A[a=1]", [1, math.inf], 0, day=2, solver_digest="b"),
        *(
            recent(other, [1, 0.9], k, day=2, solver_digest="b", stop_reason="max_runs")
            for k in (1, 2)
        ),
    )
    [alone], [beside] = compared(*cut), compared(*cut, recent("A[a=1]", falling(0.7)))
    assert leaderboard.table(alone, 0).status.tolist() == ["cut"]
    assert "Diverged" not in str(notes_on(alone))
    assert rows(beside) == {"A": (0.7, 1)}


def test_points_without_a_value_are_no_gap_and_no_setback():
    [comparison] = compared(recent("A", [1, np.nan, 0.2, np.nan, np.nan, 0.1, np.nan, 0.1]))
    assert leaderboard.table(comparison, 0.3).calls_to_target[0] == CALLS[2]
    view = views.view(comparison, comparison.ranking, "value", views.Axis("oracle_calls"))
    [curve] = view.curves.values()
    assert (curve.cost.tolist(), curve.median.tolist()) == (
        [0, 3, 100, 1000],
        pytest.approx([1, 0.2, 0.1, 0.1]),
    )


@pytest.mark.parametrize("problem", ["ijcnn1", "datacleaning0_5"])
def test_an_axis_shows_the_values_themselves(problem):
    report = bb.read_results(ROOT / "results" / f"{problem}.parquet")
    axes = report.plot()
    ends = [line.get_ydata()[-1] for line in axes.lines if line.get_linewidth() >= 1]
    assert ends == pytest.approx(report.table.value[:7].tolist())
    assert axes.get_yscale() == "linear"


def peers(dataset="dataset_name", **metrics):
    table = {dataset: "toy", "objective_name": "Bilevel Optimization", "idx_rep": 0}
    table |= {"solver_name": ["Good[eval_freq=8]"] * 2 + ["Flat[eval_freq=8]"] * 2}
    table |= {
        "stop_val": [0, 1] * 2,
        "time": [0.0, 1] * 2,
        "objective_value": [0.1, 1e-4, 0.1, 1e-7],
    }
    return pd.DataFrame(table | {f"objective_{name}": metrics[name] for name in metrics})


@pytest.mark.parametrize(
    ("dataset", "metric", "suffix"),
    [
        ("dataset_name", "value_func", "csv"),
        ("data_name", "value_func", "csv"),
        ("data_name", "value_func", "parquet"),
        ("dataset_name", "func", "parquet"),
    ],
)
def test_the_peers_files_are_ranked_by_their_value_function(dataset, metric, suffix, tmp_path):
    file = tmp_path / f"peer.{suffix}"
    getattr(peers(dataset, **{metric: [0.5, 0.2, 0.5, 0.6]}), f"to_{suffix}")(file)
    report = bb.read_results(file)
    assert report.table[["rank", "solver", "value"]].to_numpy().tolist() == [
        [1, "Good", 0.2],
        [2, "Flat", 0.6],
    ]
    last = report.curves.iloc[1]
    assert (last.grad_norm_sq, last.iterations) == (1e-4, 8)


def test_a_peers_file_without_one_says_why_it_is_not_ranked(tmp_path):
    peers(test_accuracy=[0.9, 0.2, 0.9, 0.1]).to_parquet(tmp_path / "peer.parquet")
    report = bb.read_results(tmp_path / "peer.parquet")
    assert report.table["rank"].isna().all()
    assert report.table.test_error.tolist() == [0.2, 0.1]
    assert "has no value function" in report.save(tmp_path / "report").read_text("utf-8")


def test_a_later_format_is_refused(tmp_path):
    recent("A", [1], format=3).to_parquet(tmp_path / "later.parquet")
    with pytest.raises(bb.InputError, match="needs a later release"):
        bb.read_results(tmp_path / "later.parquet")


STEPS, OPTIMIZERS = (0.1, 0.2, 0.4), ("sgd", "adam")
FILES = st.fixed_dictionaries(
    {
        "code": st.sampled_from("aab"),
        "data": st.sampled_from("dde"),
        "metric": st.sampled_from(["value_func"] * 3 + ["retrained_loss"]),
        "budget": st.sampled_from([1000, 1000, 2000]),
        "solver": st.sampled_from("AAB"),
        "optimizer": st.sampled_from(OPTIMIZERS),
        "spacing": st.sampled_from([None, 7]),
        "base_seed": st.integers(0, 1),
        "n_seeds": st.integers(1, 3),
        "cut": st.sampled_from([None, None, "timeout", "max_runs"]),
    }
)
LIKENESS = ("data", "metric", "budget", "solver", "optimizer")


def outcome(file, step, seed):
    """The same run always ends alike. One in five has no finite value."""
    key = [*(file[name] for name in (*LIKENESS, "code")), step, seed]
    rng = np.random.default_rng(list(repr(key).encode()))
    return rng.choice([rng.random(), math.inf, math.nan], p=[0.8, 0.1, 0.1])


def results_in(file, number):
    for step, repetition in product(STEPS, range(file["n_seeds"])):
        name = f"[eval_freq={file['spacing']},outer_optimizer={file['optimizer']},step_size={step}]"
        final = -1.0 if file["cut"] else outcome(file, step, (file["base_seed"], repetition))
        yield recent(
            file["solver"] + name,
            [1, 0.9, final],
            repetition,
            day=number + 1,
            calls=np.array([0, 10, 20 if file["cut"] else file["budget"] - 1]),
            objective_name=OBJECTIVE.replace("1000", str(file["budget"])),
            objective_file=number,
            base_seed=file["base_seed"],
            ranked_by=file["metric"],
            data_digest=file["data"],
            solver_digest=file["code"],
            stop_reason=file["cut"] or "max_calls",
        )


def tuners_choice(file, seeds):
    def final(_, seed, step_size):
        value = outcome(file, step_size, seeds[seed])
        return math.inf if math.isnan(value) else value

    search = search_on(final, n_seeds=len(seeds), step_size=STEPS)
    best = search.find()
    return None if best is None else (STEPS[best], search.score(best))


@settings(max_examples=150)
@given(st.lists(FILES, min_size=1, max_size=8), st.randoms(use_true_random=False))
def test_any_mix_of_files_pools_like_with_like_and_agrees_with_the_tuner(files, random):
    runs = [one for number, file in enumerate(files) for one in results_in(file, number)]
    random.shuffle(runs)
    shown = {}
    for comparison in compared(*runs):
        sources = [files[int(one.last("file"))] for one in comparison.runs]
        assert len({tuple(file[name] for name in LIKENESS[:3]) for file in sources}) == 1
        for entry in comparison.entries():
            behind = [files[int(one.last("file"))] for one in entry.runs]
            [(likeness, code, is_cut)] = {
                (tuple(file[name] for name in LIKENESS), file["code"], bool(file["cut"]))
                for file in behind
            }
            assert is_cut == (entry not in comparison.ranking)
            assert shown.setdefault(likeness, (entry, code, is_cut))[0] is entry

    assert shown.keys() == {tuple(file[name] for name in LIKENESS) for file in files}
    for likeness, (entry, code, is_cut) in shown.items():
        alike = [file for file in files if tuple(file[name] for name in LIKENESS) == likeness]
        complete = [file for file in alike if not file["cut"]]
        assert is_cut == (not complete)
        if complete:
            assert code == complete[-1]["code"]
            current = [file for file in complete if file["code"] == code]
            seeds = sorted(
                {(one["base_seed"], k) for one in current for k in range(one["n_seeds"])}
            )
            assert len(entry.runs) == len(seeds)
            choice = float(entry.setting.parameters["step_size"]), entry.value
            assert tuners_choice(complete[-1], seeds) == (choice if choice[1] < math.inf else None)
