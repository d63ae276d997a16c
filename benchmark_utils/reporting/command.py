"""`bilevel-bench report`: from result files to figures, tables and one page."""

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from benchmark_utils.parameters import InputError
from benchmark_utils.reporting import curves, files, latex, leaderboard, sections
from benchmark_utils.reporting.aggregate import Comparison, Score, compare, grouped
from benchmark_utils.reporting.drawing import COLUMN_WIDTH, paper_style
from benchmark_utils.reporting.runs import RecordedRun
from benchmark_utils.text import as_csv, file_stems

GENERATOR = "bilevel-bench report"


class ReportOptions(NamedTuple):
    output: Path
    metrics: tuple[str, ...] = ()
    solvers: tuple[str, ...] = ()
    target: float | None = None


def write_report(results: Sequence[Path], options: ReportOptions) -> Path:
    page = options.output / "index.html"
    if any(options.output.glob("*")) and not (
        page.is_file() and GENERATOR.encode() in page.read_bytes()
    ):
        raise InputError(
            f"{options.output} holds other files than a report. Pass another --output."
        )
    runs, scores = _chosen(*files.read_all(results), options)
    tuned = grouped(scores, lambda score: score.problem)
    comparisons = compare(runs, tuned)
    for dataset, same in grouped(comparisons, lambda one: one.key[0]).items():
        if len(same) > 1:
            print(f"{dataset} was run under {len(same)} budgets or precisions, reported apart.")
    options.output.mkdir(parents=True, exist_ok=True)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True
    )
    template = environment.get_template("index.html")
    # First an empty page, which marks the folder as a report even if the rest is interrupted.
    page.write_text(template.render(generator=GENERATOR, sections=[]), encoding="utf-8")
    stems = file_stems(comparison.title for comparison in comparisons)
    with paper_style():
        parts = [
            _write_section(options, comparison, tuned.get(comparison.key, []), stem)
            for comparison, stem in zip(comparisons, stems, strict=True)
        ]
    page.write_text(template.render(generator=GENERATOR, sections=parts), encoding="utf-8")
    return page


def _chosen(
    runs: list[RecordedRun], scores: list[Score], options: ReportOptions
) -> tuple[list[RecordedRun], list[Score]]:
    solvers = {run.solver for run in runs} | {score.setting.base for score in scores}
    wanted = {name.lower() for name in options.solvers}
    if unknown := wanted - {name.lower() for name in solvers}:
        raise InputError(
            f"no file has the solver {min(unknown)!r}; they have {', '.join(sorted(solvers))}."
        )
    if wanted:
        runs = [run for run in runs if run.solver.lower() in wanted]
        scores = [score for score in scores if score.setting.base.lower() in wanted]
    for metric in options.metrics:
        if not any(curves.has(run, metric) for run in runs):
            known = sorted({name for run in runs for name in run.columns if curves.has(run, name)})
            raise InputError(
                f"no run has the metric {metric!r}; they have {', '.join(known) or 'none'}."
            )
    return runs, scores


def _write_section(
    options: ReportOptions, comparison: Comparison, tuned: list[Score], stem: str
) -> dict[str, Any]:
    metrics = options.metrics or sections.DEFAULT_METRICS
    figures = []
    for panel in sections.panels(comparison, tuned, metrics, name_all=bool(options.solvers)):
        [name] = file_stems([panel.name])
        image = options.output / f"{stem}_{name}.png"
        panel.figure.savefig(image)
        panel.figure.savefig(image.with_suffix(".pdf"), metadata={"CreationDate": None})
        figures.append(
            {
                "stem": image.stem,
                "caption": panel.caption,
                "is_wide": panel.figure.get_figwidth() > 1.3 * COLUMN_WIDTH,
                "png": base64.b64encode(image.read_bytes()).decode(),
            }
        )
    section = {"stem": stem, "comparison": comparison, "figures": figures}
    return section | (_write_table(options, comparison, stem) if comparison.runs else {})


def _write_table(options: ReportOptions, comparison: Comparison, stem: str) -> dict[str, Any]:
    target = comparison.default_target if options.target is None else options.target
    numbers = leaderboard.table(comparison, target)
    text = leaderboard.readable(comparison, numbers)
    notes = leaderboard.notes(comparison)
    notes += [
        f"No run has the metric {metric}."
        for metric in options.metrics
        if not any(curves.has(run, metric) for run in comparison.runs)
    ]
    machines = leaderboard.machine_suffixes(comparison)
    caption = [*comparison.key, f"Medians over seeds. The target is value <= {target:g}.", *notes]
    caption += [
        f"Times {letter and f'{letter} '}on: {machine}" for machine, letter in machines.items()
    ]
    tables = {"csv": as_csv(numbers), "tex": latex.tabular(text, "\n".join(caption))}
    for suffix, content in tables.items():
        (options.output / f"{stem}_table.{suffix}").write_text(content, encoding="utf-8")
    for note in notes:
        print(f"{comparison.title}: {note}")
    return {
        "target": f"{target:g}",
        "notes": notes,
        "machines": machines,
        "versions": sorted(
            {str(run.details.get("version-jax", "unknown")) for run in comparison.runs}
        ),
        "columns": list(text),
        "rows": [
            {
                "cells": cells,
                "colour": comparison.styles[str(row.solver)].colour,
                "setting": row.setting,
                "tried": row.settings_tried,
            }
            for cells, row in zip(text.to_dict("records"), numbers.itertuples(), strict=True)
        ],
    }
