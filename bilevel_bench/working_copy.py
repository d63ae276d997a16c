"""Find the benchmark's files, and copy them out of an installed package."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
BUNDLED = PACKAGE / "benchmark"
# It states the release.
MARK = "benchmark_utils/__init__.py"
CONTENTS = (
    "objective.py",
    "config.yml",
    "test_config.py",
    "benchmark_utils",
    "config",
    "datasets",
    "docs",
    "examples",
    "plots",
    "results",
    "solvers",
)


def installed_benchmark() -> Path:
    """The copy inside the wheel, or the checkout of an editable install."""
    return BUNDLED if BUNDLED.is_dir() else PACKAGE.parent


def benchmark_around(file: Path | None = None) -> Path:
    """The working copy that holds `file` or the current folder, else the installed benchmark."""
    here = Path.cwd().resolve()
    folders = *(file.resolve().parents if file else ()), here, *here.parents
    return next(filter(_is_of_this_release, folders), installed_benchmark())


def _is_of_this_release(folder: Path) -> bool:
    """Any other folder with shared code has code that this package cannot call."""
    if not ((folder / "objective.py").is_file() and (folder / MARK).is_file()):
        return False
    theirs, ours = ((one / MARK).read_bytes().split() for one in (folder, installed_benchmark()))
    return theirs == ours


def copy_benchmark(folder: Path) -> tuple[list[Path], list[Path]]:
    """Returns the files written, and those left alone although they differ."""
    from benchmark_utils.saving import write_whole  # Importable once this module has found it.

    source = installed_benchmark()
    written, kept = [], []
    for entry in CONTENTS:
        for file in sorted([source / entry, *(source / entry).rglob("*")]):
            if not file.is_file() or "__pycache__" in file.parts:
                continue
            target = folder / file.relative_to(source)
            target.parent.mkdir(parents=True, exist_ok=True)
            if not (target.exists() or target.is_symlink()):
                write_whole({target: file.read_bytes()})
                written.append(target)
            elif not target.is_file() or target.read_bytes() != file.read_bytes():
                kept.append(target)
    return written, kept
