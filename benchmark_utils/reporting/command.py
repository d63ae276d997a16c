"""`bilevel-bench report`: from result files to figures, tables and one page."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from benchmark_utils.parameters import InputError
from benchmark_utils.ranking import WITH_ADAM
from benchmark_utils.reporting import curves, files, latex, leaderboard, sections
from benchmark_utils.reporting.aggregate import Comparison, Score, compare
from benchmark_utils.reporting.drawing import COLUMN_WIDTH, paper_style
from benchmark_utils.reporting.notes import absences, notes_on
from benchmark_utils.reporting.runs import RecordedRun
from benchmark_utils.saving import write_whole
from benchmark_utils.text import as_csv, file_stems

GENERATOR, PAGE = "bilevel-bench report", "index.html"
Contents = dict[Path, str | bytes]


class ReportOptions(NamedTuple):
    output: Path
    metrics: tuple[str, ...] = ()
    solvers: tuple[str, ...] = ()
    target: float | None = None
    # Reference results, whose solvers join the tables that they fit.
    stored: tuple[Path, ...] = ()


def claim_folder(folder: Path) -> None:
    """Mark it as a report's, so that it still is one if the rest is interrupted."""
    _require_free(folder)
    folder.mkdir(parents=True, exist_ok=True)
    if not (page := folder / PAGE).exists():
        write_whole({page: _page([])})


def _require_free(folder: Path) -> None:
    page = folder / PAGE
    # A kill may leave a draft of the page.
    if any(file.suffix != ".draft" for file in folder.glob("*")) and not (
        page.is_file() and GENERATOR.encode() in page.read_bytes()
    ):
        raise InputError(f"{folder} holds other files than a report. Pass another --output.")


def _page(sections: list[dict[str, Any]]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True
    )
    return environment.get_template(PAGE).render(generator=GENERATOR, sections=sections)


def write_report(results: Sequence[Path], options: ReportOptions) -> Path:
    page = options.output / PAGE
    _require_free(options.output)
    comparisons = compare(*_chosen(*files.read_all(results, options.stored), options))
    claim_folder(options.output)
    contents: Contents = {}
    stems = file_stems(comparison.title for comparison in comparisons)
    with paper_style():
        parts = [
            _section(options, comparison, stem, contents)
            for comparison, stem in zip(comparisons, stems, strict=True)
        ]
    write_whole(contents | {page: _page(parts)})
    return page


def _chosen(
    runs: list[RecordedRun], scores: list[Score], options: ReportOptions
) -> tuple[list[RecordedRun], list[Score]]:
    solvers = {run.solver for run in runs} | {score.setting.base for score in scores}
    wanted = {name.lower() for name in options.solvers}

    def spellings(solver: str) -> set[str]:
        return {solver.lower(), solver.removesuffix(WITH_ADAM).lower()}

    if unknown := wanted.difference(*map(spellings, solvers)):
        raise InputError(
            f"no file has the solver {min(unknown)!r}; they have {', '.join(sorted(solvers))}."
        )
    if wanted:
        runs = [run for run in runs if spellings(run.solver) & wanted]
        scores = [score for score in scores if spellings(score.setting.base) & wanted]
    for metric in options.metrics:
        if not any(curves.has(run, metric) for run in runs):
            known = sorted({name for run in runs for name in run.columns if curves.has(run, name)})
            raise InputError(
                f"no run has the metric {metric!r}; they have {', '.join(known) or 'none'}."
            )
    return runs, scores


def _section(
    options: ReportOptions,
    comparison: Comparison,
    stem: str,
    contents: Contents,
) -> dict[str, Any]:
    """What the page shows of a problem. Its files are added to `contents`."""
    metrics = options.metrics or sections.DEFAULT_METRICS
    figures = []
    for panel in sections.panels(comparison, metrics, name_all=bool(options.solvers)):
        [name] = file_stems([panel.name])
        image = options.output / f"{stem}_{name}.png"
        png, pdf = io.BytesIO(), io.BytesIO()
        panel.figure.savefig(png, format="png")
        panel.figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        contents |= {image: png.getvalue(), image.with_suffix(".pdf"): pdf.getvalue()}
        figures.append(
            {
                "stem": image.stem,
                "caption": panel.caption,
                "is_wide": panel.figure.get_figwidth() > 1.3 * COLUMN_WIDTH,
                "png": base64.b64encode(png.getvalue()).decode(),
            }
        )
    section = {"stem": stem, "comparison": comparison, "figures": figures}
    if comparison.runs:
        return section | _table(options, comparison, stem, contents)
    return section | {"notes": absences(comparison)}


def _table(
    options: ReportOptions, comparison: Comparison, stem: str, contents: Contents
) -> dict[str, Any]:
    target = comparison.default_target if options.target is None else options.target
    numbers = leaderboard.table(comparison, target)
    text = leaderboard.readable(comparison, numbers)
    notes = notes_on(comparison)
    notes += [
        f"No run has the metric {metric}."
        for metric in options.metrics
        if not any(curves.has(run, metric) for run in comparison.runs)
    ]
    machines = leaderboard.machine_suffixes(comparison)
    caption = [
        *comparison.key[:2],
        f"Medians over seeds. The target is value <= {target:g}.",
        *notes,
    ]
    caption += [
        f"Times {letter and f'{letter} '}on: {machine}" for machine, letter in machines.items()
    ]
    tables = {"csv": as_csv(numbers), "tex": latex.tabular(text, "\n".join(caption))}
    contents |= {options.output / f"{stem}_table.{suffix}": tables[suffix] for suffix in tables}
    for note in notes:
        print(f"{comparison.title}: {note}")
    return {
        "target": f"{target:g}",
        "notes": notes,
        "machines": machines,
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
