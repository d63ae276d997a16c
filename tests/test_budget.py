"""The budget that the user gives is the one that applies, and no run is scored past it."""

from functools import cache, partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import yaml
from click.testing import CliRunner
from helpers import QUADRATIC, SMALL, benchopt_run, iterates, task
from hypothesis import given
from hypothesis import strategies as st

import bilevel_bench as bb
from benchmark_utils.bridge import internals, objective, stopping
from benchmark_utils.engine import stepper
from benchmark_utils.engine.budget import Budget
from benchmark_utils.reporting import leaderboard
from benchmark_utils.reporting.aggregate import compare
from benchmark_utils.reporting.notes import notes_on
from benchmark_utils.reporting.runs import runs_in
from bilevel_bench.cli import main

SMALL_TASK = task("simulated", **SMALL)
run = partial(benchopt_run, "-d", QUADRATIC)


def finals(results):
    last = results.dropna(subset="stop_reason")
    return last.set_index(last.solver_name.str.split("[").str[0])


def tables(*results):
    comparisons = compare(list(runs_in(pd.concat(results, ignore_index=True))))
    return [leaderboard.table(one, 0).set_index("solver") for one in comparisons], comparisons


@cache
def step_by_step(name):
    """A run without a budget, and where it stood after each iteration."""
    free, stops = bb.start(SMALL_TASK, name, dtype="float64"), []
    while free.oracle_calls <= 30_000:
        stops.append((free.oracle_calls, free.iterations, iterates(free)))
        free.step()
    return free, stops


@pytest.mark.parametrize(
    "name",
    [
        "HOAG",
        "AID[step_size_outer=0.5]",
        *(f"{name}[batch_size=2,step_size=0.1]" for name in ("SRBA", "SPABA")),
    ],
)
@given(max_calls=st.integers(1, 30_000))
def test_a_run_ends_at_its_last_iterate_within_the_calls(name, max_calls):
    free, stops = step_by_step(name)
    calls, iterations, expected = [one for one in stops if one[0] <= max_calls][-1]
    ended = bb.Run(free._plan, free._conditions._replace(budget=Budget(max_calls))).finish()
    last = ended.curve.iloc[-1]
    assert (last.oracle_calls, last.iterations, last.stop_reason) == (
        calls,
        iterations,
        "max_calls",
    )
    assert np.array_equal(iterates(ended), expected)
    assert ended.curve.iterations.is_unique
    assert ended.curve.time.is_monotonic_increasing


@given(max_calls=st.integers(10**5, 400_000))
def test_the_checks_of_automatic_steps_stay_within_the_calls(max_calls):
    free, _ = step_by_step("SABA[mode_init_memory=full]")
    curve = bb.Run(free._plan, free._conditions._replace(budget=Budget(max_calls))).finish().curve
    assert max_calls - 500 < curve.oracle_calls.iloc[-1] <= max_calls
    assert curve.stop_reason.iloc[-1] == "max_calls"


class Surprising(bb.load_solver("SOBA")):
    """Far into the run, after many windows of draws, one iteration costs a million calls."""

    def step(self, state, t, inner, outer, hp):
        inner.all().report("grad", 10_000 * (t == 70_000))
        return super().step(state, t, inner, outer, hp)


@pytest.mark.parametrize("period", [1e-7, 1e9], ids=["recent snapshot", "first snapshot"])
def test_an_iteration_that_surprises_is_undone(period, monkeypatch):
    monkeypatch.setattr(stepper, "SNAPSHOT_PERIOD", period)
    options = {"step_size": 0.1, "batch_size": 1, "dtype": "float64", "eval_freq": 10**6}
    ended = bb.solve(SMALL_TASK, Surprising, max_calls=10**6, **options)
    expected = bb.solve(SMALL_TASK, Surprising, max_iterations=70_000, **options)
    assert ended.curve.oracle_calls.iloc[-1] == 4 * 70_000
    assert np.array_equal(iterates(ended), iterates(expected))


@pytest.mark.parametrize("slow_one", [3, 400])
def test_a_run_ends_at_its_last_iterate_within_the_time(slow_one, monkeypatch):
    """On a clock that an iteration moves by 1 ms, but for one that takes a minute."""
    now, move = [0.0], stepper.Stepper._move

    def timed_move(self, memory, counts, iterations):
        first = self.position.iterations
        now[0] += 1e-3 * (iterations - first) + 60 * (first < slow_one <= iterations)
        move(self, memory, counts, iterations)

    monkeypatch.setattr(stepper.Stepper, "_move", timed_move)
    monkeypatch.setattr(stepper, "time", SimpleNamespace(perf_counter=lambda: now[0]))
    last = bb.solve(SMALL_TASK, "SOBA", step_size=0.1, max_time=1).curve.iloc[-1]
    assert (last.iterations, last.stop_reason) == (slow_one - 1, "max_time")
    assert last.time == pytest.approx(1e-3 * (slow_one - 1))


PLAIN = """
from benchopt import BaseSolver
class Solver(BaseSolver):
    name = "plain"
    def set_objective(self, problem): self.z, self.start = problem.inner_var0, problem.outer_var0
    def run(self, callback):
        import numpy as np
        self.x, self.calls, k = np.array(self.start), 0, 0
        while callback():
            k += 1
            self.x *= 0.99
            self.calls += {cost}
    def get_result(self): return dict(inner_var=self.z, outer_var=self.x, {counted})
"""


@pytest.mark.parametrize(("cost", "last"), [("7", 142), ("1 + 5000 * (k == 130)", 129)])
def test_a_solver_with_its_own_loop_is_scored_within_the_budget(cost, last, tmp_path):
    (file := tmp_path / f"own_{last}.py").write_text(
        PLAIN.format(cost=cost, counted="oracle_calls=self.calls")
    )
    row = run("-s", file, "-o", "*[max_calls=1000]").iloc[-1]
    assert (row.stop_val, row.stop_reason) == (last, "max_calls")
    assert row.final_results["outer_var"] == pytest.approx(-2 * 0.99**last, rel=1e-4)


def test_one_that_counts_no_calls_runs_for_the_default_time_and_is_not_ranked(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(stopping, "DEFAULT_MAX_TIME", 0.01)
    (file := tmp_path / "uncounted.py").write_text(PLAIN.format(cost=0, counted=""))
    [table], _ = tables(run("-s", file, "-s", "SOBA", "-o", "*[max_calls=1000]"))
    assert table.status.to_dict() == {"SOBA": "ranked", "plain": "cut"}


def test_benchopts_default_limits_cut_nothing(monkeypatch):
    monkeypatch.setattr("benchopt.cli.main.get_setting", lambda name: 1e-6)  # Its timeout.
    solvers = "-s", "SABA[eval_freq=16]", "-s", "VRBO[eval_freq=16]", "-s", "SOBA[eval_freq=1]"
    results = run(*solvers, "-o", "*[max_calls=1e6]")
    last = finals(results)
    assert set(last.stop_reason) == {"max_calls"}
    assert last.objective_oracle_calls.between(0.98e6, 1e6).all()
    assert 1000 < results.solver_name.str.startswith("SOBA").sum() < 1300 < last.stop_val["SOBA"]


@pytest.mark.parametrize(
    ("given", "max_time", "reason"),
    [
        ("max_calls=3e6", None, "max_calls"),
        ("dtype=float32", 0.002, "max_time"),
        ("max_calls=1e12,max_time=0.003", 0.003, "max_time"),
    ],
)
def test_a_budget_that_is_given_replaces_the_default(given, max_time, reason, monkeypatch):
    monkeypatch.setattr(objective, "DEFAULT_MAX_TIME", 0.002)
    last = run("-s", "SOBA", "-o", f"*[{given}]").iloc[-1]
    assert last.stop_reason == reason
    assert f"max_time={max_time}]" in last.objective_name


@pytest.mark.parametrize(
    ("limit", "reason"), [(("-n", 100), "max_runs"), (("--timeout", "1ms"), "timeout")]
)
def test_a_run_that_the_user_cuts_stands_apart_and_displaces_none(limit, reason, capsys):
    arguments = "-s", "SABA[eval_freq=1]", "-o", "*[max_calls=1e5]"
    complete, cut = (
        run(*arguments, "-s", "SOBA"),
        run(*arguments, "-s", "AmIGO[eval_freq=1,batch_size=1]", *limit),
    )
    assert set(finals(cut).stop_reason) == {reason}
    assert "will not be ranked" in capsys.readouterr().out
    [table], [comparison] = tables(complete, cut)
    assert table.status.to_dict() == {"SABA": "ranked", "SOBA": "ranked", "AmIGO": "cut"}
    assert table["rank"].isna().to_dict() == {"SABA": False, "SOBA": False, "AmIGO": True}
    assert table.value["SABA"] == finals(complete).objective_value["SABA"]
    assert f"because of {reason}, are not ranked: SABA" in str(notes_on(comparison))


def test_without_a_budget_the_users_limits_are_one():
    solvers = "-s", "SOBA", "-s", "SABA[step_size=1e30]"
    found, comparisons = tables(run(*solvers, "-n", 5), run("-s", "SOBA", "-n", 6))
    assert [one.title for one in comparisons] == [
        "simulated (max_runs=5)",
        "simulated (max_runs=6)",
    ]
    assert found[0].status.to_dict() == {"SOBA": "ranked", "SABA": "diverged"}
    # Evaluation takes far longer than this, and none of the solver's seconds.
    timed = run("-s", "SOBA[eval_freq=1]", "--timeout", "20ms")
    assert 0.01 < timed.time.iloc[-1] <= 0.02
    assert tables(timed)[0][0].status["SOBA"] == "ranked"


@pytest.mark.parametrize(("options", "part"), [({}, 1), ({"max-runs": 100}, 0.16)])
def test_a_tuning_gives_the_whole_budget_or_records_what_it_gave(options, part, tmp_path):
    grid = {"objective": "*[max_calls=1e4]", "dataset": QUADRATIC, **options}
    grid["solver"] = "SOBA[step_size=[0.01,0.1],batch_size=1,eval_freq=4]"
    (tmp_path / "grid.yml").write_text(yaml.safe_dump(grid), "utf-8")
    output = CliRunner().invoke(main, ["tune", str(tmp_path / "grid.yml"), "--no-cache"]).output
    record = pd.read_csv(tmp_path / "grid_best_params.csv")
    assert record.oracle_calls.tolist() == [part * 10**4] * 2
    assert record.budget_fraction.tolist() == pytest.approx([part] * 2)
    assert ("cut it at 16.0% of the budget" in output) == (part < 1)
    last = benchopt_run("--config", tmp_path / "grid_best_params.yml", "-r", 1).iloc[-1]
    assert last.objective_oracle_calls == part * 10**4


def test_a_timeout_reads_as_benchopt_reads_it():
    assert [internals.timeout_in_seconds(text) for text in (5, "2.7", "10m")] == [5, 2, 600]


ANEW = """
from benchopt import BaseSolver
class Solver(BaseSolver):
    name, sampling_strategy, parameters = "anew", "{strategy}", dict(size=[1])
    def set_objective(self, problem): self.z, self.x = problem.inner_var0, problem.outer_var0
    def run(self, stop): self.n = {count}
    def get_result(self):
        return dict(inner_var=self.z, outer_var=self.x / (1 + self.n), oracle_calls=10 * self.n**2)
"""


def test_a_solver_that_starts_anew_gets_the_last_count_that_fits(tmp_path):
    (file := tmp_path / "anew.py").write_text(ANEW.format(strategy="iteration", count="stop"))
    curve = bb.solve(SMALL_TASK, file, max_calls=10_000).curve
    assert (curve.iterations.iloc[-1], curve.stop_reason.iloc[-1]) == (31, "max_calls")
    assert curve.iterations.is_monotonic_increasing


@pytest.mark.parametrize("strategy", ["run_once", "iteration", "tolerance"])
def test_a_first_point_past_the_budget_is_scored_at_the_start_and_never_wins(strategy, tmp_path):
    file = tmp_path / f"first_{strategy}.py"
    file.write_text(ANEW.format(strategy=strategy, count="self.size"))
    result = bb.solve(SMALL_TASK, file, size=32, max_calls=10_000)
    assert (result.x.tolist(), result.curve.oracle_calls.tolist()) == ([-2] * 3, [0])
    if strategy == "run_once":
        best = bb.tune(SMALL_TASK, file, size=[1, 5, 50], max_calls=10_000)
        assert best.setting == {"size": 5}
