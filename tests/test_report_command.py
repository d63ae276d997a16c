import json
import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from benchopt.plotting import generate_html
from benchopt.results import read_results, save_results
from click.testing import CliRunner
from helpers import BENCHMARK, ROOT
from toy_results import OBJECTIVE, falling, frame, run

from bilevel_bench.cli import main

NASTY = "=<b>&amp;_$x^$ \"q\" 'r' 1.5%\\</script>"
STORED = ROOT / "tests" / "stored"


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(file.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("href", "src")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def report(tmp_path):
    def call(*inputs, exit_code=0):
        """Frames are saved as result files; the rest are arguments."""
        arguments = [
            save_results(one, tmp_path / "results.parquet", False)
            if isinstance(one, pd.DataFrame)
            else one
            for one in inputs
        ]
        result = CliRunner().invoke(
            main, ["report", *map(str, arguments), "--output", str(call.folder)]
        )
        assert isinstance(result.exception, SystemExit | None), result.exception
        assert result.exit_code == exit_code, result.output
        return result.output

    call.folder = tmp_path / "report"
    return call


def test_names_stay_text_and_the_page_needs_no_network(report):
    names = [f"{NASTY}[size=0.1]", f"{NASTY}[size=0-1]"]
    report(
        frame(
            *(
                run(f"{NASTY}[a={a}]", falling(a), dataset_name=name)
                for name in names
                for a in (0.1, 0.2)
            )
        )
    )
    page = Page(report.folder / "index.html")
    assert NASTY in page.text
    assert not page.tags & {"b", "script"}
    files = {file.name for file in report.folder.iterdir()}
    assert {link for link in page.links if not link.startswith(("data:", "#"))} == files - {
        "index.html"
    }
    assert all(re.fullmatch(r"\w+\.\w+", name) for name in files)
    tables = sorted(report.folder.glob("*.csv"))
    assert [pd.read_csv(table).solver.item() for table in tables] == ["'" + NASTY] * 2
    assert (
        r"1 & =\textless{}b\textgreater{}\&amp;\_\$x\textasciicircum{}\$ \texttt{\char34}q"
        in tables[0].with_suffix(".tex").read_text("utf-8")
    )
    assert b"/Type3" not in next(report.folder.glob("*.pdf")).read_bytes()


@pytest.mark.parametrize(
    ("runs", "message"),
    [
        ([run("A", [1, np.inf]), run("B", [1, 5, np.inf])], "Diverged at every setting: A, B"),
        ([run("A[a=1]", [np.inf]), run("A[a=2]", [np.inf])], "Diverged at every setting: A"),
        ([run("A", [1.0])], "One seed only"),
        ([run("A[a=1]", [0, 0, 0]), run("A[a=2]", [0, -1, -2])], "One seed only"),
        ([run("A", falling(0)).drop(columns="objective_oracle_calls")], "No count of oracle calls"),
        ([run("A", [1, 0.1], stop_reason="timeout")], "timeout, are not ranked: A (at 0.1 %)"),
    ],
    ids=["all diverged", "no finite row", "one row", "zero and below", "no calls", "timeout"],
)
@pytest.mark.filterwarnings("error")
def test_poor_results_give_a_table_and_say_why(report, runs, message):
    assert message in report(frame(*runs))
    assert message in Page(report.folder / "index.html").text
    assert len(pd.read_csv(report.folder / "toy_table.csv")) == len(
        {r.solver_name[0][0] for r in runs}
    )


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.parquet", b"not parquet", "magic bytes"),
        ("a.parquet", b"", "0 bytes"),
        ("a.yml", b"solver: SOBA", "must end in .parquet or .csv"),
        ("a.csv", b"x,y\n1,2\n", "no column 'dataset_name'"),
        ("a.csv", b"\xff\xfe\x00", "decode"),
        (
            "a.csv",
            run("A", [1]).drop(columns="objective_value").to_csv().encode(),
            "objective_value",
        ),
        ("a.csv", run("A", []).to_csv().encode(), "no rows"),
    ],
)
def test_other_files_are_refused_by_name(report, tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    output = report(tmp_path / name, exit_code=1)
    assert f"{name} is neither a result file" in output
    assert message in output
    assert not report.folder.exists()


def test_a_missing_metric_or_solver_lists_what_there_is(report):
    results = run("A", falling(0.1))
    assert "metric 'auc'; they have diverged," in report(results, "--metric", "auc", exit_code=1)
    assert "solver 'b'; they have A" in report(results, "-s", "B", exit_code=1)


def test_only_an_earlier_report_is_written_over(report):
    results = run("A", [1.0])
    report.folder.mkdir()
    (report.folder / "index.html").write_text("my home page")
    assert "other files than a report" in report(results, exit_code=1)
    assert (report.folder / "index.html").read_text("utf-8") == "my home page"
    (report.folder / "index.html").unlink()
    report(results)
    report(run("B", [1.0]), "--target", 2)
    assert pd.read_csv(report.folder / "toy_table.csv")[
        ["solver", "target"]
    ].to_numpy().tolist() == [["B", 2]]


def test_a_result_file_of_format_1_opens(report):
    file = STORED / "results_1.parquet"
    assert "says nothing of h(x): BOME" in report(file)
    finals = read_results(file).dropna(subset="stop_reason")
    expected = finals[finals.solver_name.str.startswith("SABA")].objective_value.median()
    assert pd.read_csv(report.folder / "digits_table.csv").value[0] == pytest.approx(expected)


def test_a_tuning_record_of_format_1_gives_maps(report, tmp_path):
    report(STORED / "record_1.csv")
    assert [file.name for file in report.folder.glob("*.pdf")] == ["simulated_sensitivity.pdf"]
    pd.read_csv(STORED / "record_1.csv").assign(format=3).to_csv(tmp_path / "later.csv")
    assert "needs a later release" in report(tmp_path / "later.csv", exit_code=1)


def test_the_weights_are_those_of_the_best_run(report, monkeypatch):
    from benchmark_utils.reporting import figures

    def cleaning(solver, final, x):
        saved = {"outer_var": np.array(x), "is_right": np.array([True, True, False])}
        return run(
            solver, falling(final), objective_detection_auc=0.9, final_results=[None] * 7 + [saved]
        )

    drawn, weights = [], figures.weights
    monkeypatch.setattr(
        figures, "weights", lambda *given: drawn.append(weights(*given)) or drawn[0]
    )
    report(frame(cleaning("A", 0.5, [0.0, 0, 0]), cleaning("B", 0.1, [9.0, 9, -9])))
    right, wrong = (patch.get_data().values for patch in drawn[0].axes[0].patches)
    assert (right[-1], right.sum(), wrong[0], wrong.sum()) == (2, 2, 1, 1)
    assert (report.folder / "toy_weights.pdf").exists()


def test_benchopts_page_shows_one_curve_per_solver():
    runs = [
        run(
            f"{solver}[random_state={seed},step_size={step}]",
            falling(step * (1 + seed)),
            dataset_name=NASTY,
            objective_name=OBJECTIVE,
        )
        for solver in ("SOBA", NASTY)
        for step in (0.1, 0.2)
        for seed in range(3)
    ]
    described = frame(*runs).assign(solver_description="<a, b> </script>")
    assert "<" not in json.dumps(generate_html.get_metadata(described, {}))
    plots, _ = BENCHMARK.get_plot_data(frame(*runs), ["convergence", "leaderboard"])
    assert not re.search(r"<|&|\\\"", json.dumps(plots, ensure_ascii=False))
    opening = next(iter(plots["convergence"].values()))
    assert (opening["xlabel"], opening["ylabel"]) == ("Time (s)", "value")
    for trace in opening["data"]:
        assert [trace[key][-1] for key in ("y_low", "y", "y_high")] == [0.1, 0.2, 0.3]
    [table] = plots["leaderboard"].values()
    assert len(opening["data"]) == len(table["data"]) == 2
