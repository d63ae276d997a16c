"""A progress bar that appears only if the work takes a while."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

DELAY = 2.0
# Whether to show a bar, or a function that shows the part that is done in its place.
Progress = bool | Callable[[float], None]


def new_bar(title: str, total: float, is_shown: bool) -> tqdm:
    # A log file keeps every redraw.
    redraws_in_place = sys.stderr.isatty() or "ipykernel" in sys.modules
    return tqdm(
        desc=title,
        total=total,
        bar_format="{desc} {percentage:3.0f}% |{bar}| {elapsed} spent, about {remaining} left",
        smoothing=0,
        miniters=0,
        mininterval=0.2 if redraws_in_place else 30,
        delay=DELAY,
        leave=False,
        disable=not is_shown,
    )


@contextmanager
def progress_bar(title: str, progress: Progress) -> Iterator[Callable[[float], None]]:
    """Gives a function that takes the part of the work that is done, from 0 to 1."""
    if progress is not True:
        yield progress or (lambda _: None)
        return
    with new_bar(title, 1.0, is_shown=True) as bar:
        yield lambda part: bar.update(part - bar.n)
