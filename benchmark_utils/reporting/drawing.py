"""What all figures share: their sizes, their look, and text that stays text."""

from contextlib import AbstractContextManager

import matplotlib.style
from matplotlib.figure import Figure

# Inches: one column, and the full width, of a two-column paper.
COLUMN_WIDTH, PAGE_WIDTH = 3.3, 6.8
STYLE = {
    "font.size": 7.5,
    "axes.titlesize": 7.5,
    "legend.fontsize": 6.5,
    "legend.frameon": False,
    "xtick.labelsize": 6.5,
    "ytick.labelsize": 6.5,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.5,
    "savefig.dpi": 250,
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
}


def paper_style() -> AbstractContextManager[None]:
    """From matplotlib's defaults, so that a user's `text.usetex` does not ask for LaTeX."""
    return matplotlib.style.context(["default", STYLE])


def literal(text: str) -> str:
    return text.replace("$", r"\$")


def laid_out(figure: Figure) -> Figure:
    """Solve the layout once, not at each save."""
    figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
    figure.set_layout_engine(None)
    return figure
