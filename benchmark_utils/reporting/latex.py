"""A table of text as LaTeX."""

import re

import pandas as pd

LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "'": r"\textquotesingle{}",
        "`": r"\textasciigrave{}",
        "\n": " ",
        "\N{MINUS SIGN}": "$-$",
        "\N{EN DASH}": "--",
    }
)


def tabular(text: pd.DataFrame, caption: str) -> str:
    """A `tabular`, so that the paper chooses the float and the caption."""

    def cell(content: str, is_name: bool) -> str:
        power = None if is_name else re.fullmatch(r"(-?[\d.]+)e([+-]\d+)", content)
        if power is None:
            return content.translate(LATEX_ESCAPES)
        return rf"${power[1]}\times10^{{{int(power[2])}}}$"

    def line(cells: list[str]) -> str:
        return " & ".join(cells) + r" \\"

    def header(title: str) -> str:
        """On two lines, so that the table fits a page."""
        parts = re.split(r" (?=to target|\(%\)|loss$|after)", title, maxsplit=1)
        return r"\shortstack[r]{" + r"\\".join(cell(part, True) for part in parts) + "}"

    rows = [
        [cell(row[name], name == "Solver") for name in text.columns] for _, row in text.iterrows()
    ]
    lines = [
        *(f"% {part}" for part in caption.splitlines()),
        r"% Needs \usepackage{booktabs}.",
        r"\begin{tabular}{" + "".join("l" if name == "Solver" else "r" for name in text) + "}",
        r"\toprule",
        line([header(name) for name in text.columns]),
        r"\midrule",
        *map(line, rows),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"
