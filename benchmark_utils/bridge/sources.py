"""The Python code that an object can reach, and the constants that this code holds.

Comments, docstrings, annotations, layout and error messages do not count.
"""

import ast
import hashlib
import sys
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import jax
import joblib
import numpy as np

from benchmark_utils.problems.problem import as_numpy

SHARED = Path(__file__).resolve().parents[1]
# What runs and measures every solver. It has one digest, and is no part of any solver's.
CORE = ("bridge", "engine", "problems", "devices.py", "parameters.py", "stochastic_jax_solver.py")
SET_BY_BENCHOPT = ("stopping_criterion", "sampling_strategy")
# Text in the code that names such a file is taken to be read, not written.
DATA_SUFFIXES = (".npy", ".npz", ".json", ".yml", ".yaml", ".toml", ".pkl", ".mat")


class Sources(NamedTuple):
    """Digests: of the users' files, of the values in them, and of the libraries that they call."""

    files: str
    values: str
    libraries: str


def sha(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def files_digest(files: Iterable[Path]) -> str:
    return sha(*sorted(_outline(file.read_bytes()).digest for file in files))


def core_files() -> Iterator[Path]:
    for name in CORE:
        yield from [SHARED / name] if name.endswith(".py") else (SHARED / name).rglob("[!.]*.py")


def sources_of(root: Any) -> Sources:
    walk = _Walk()
    try:
        walk.visit(root)
    except Exception:  # What cannot be read may have changed, so it equals nothing.
        walk.values.append(uuid.uuid4().hex)
    return Sources(files_digest(walk.files), sha(*walk.values), sha(*sorted(walk.libraries)))


class _Walk:
    def __init__(self) -> None:
        self.files: set[Path] = set()
        self.values: list[Any] = []
        self.libraries: set[tuple[str, str]] = set()
        self._seen: dict[int, Any] = {}  # Held, so that their ids stay theirs.

    def visit(self, thing: Any) -> None:
        if thing is None or isinstance(thing, bool | int | float | complex | str | bytes):
            self.values.append(thing)
        elif id(thing) not in self._seen:
            self._seen[id(thing)] = thing
            for part in self._parts(thing):
                self.visit(part)

    def _parts(self, thing: Any) -> Iterable[Any]:
        match thing:
            case np.ndarray() | np.generic() | jax.Array():
                return [thing.shape, hashlib.sha256(as_numpy(thing).tobytes()).hexdigest()]
            case list() | tuple():
                return thing
            case set() | frozenset():
                return sorted(thing, key=repr)
            case dict():
                return [part for pair in thing.items() for part in pair]
            case ModuleType():
                return self._of_module(thing)
            case type():
                own = [base for base in thing.__mro__ if _own_file(base.__module__)]
                return [sys.modules.get(thing.__module__), *map(_attributes, own), *own]
            case FunctionType() if _own_file(thing.__module__):
                cells = [cell.cell_contents for cell in thing.__closure__ or ()]
                return [sys.modules[thing.__module__], thing.__defaults__, cells]
            case partial():
                return [thing.func, thing.args, thing.keywords]
            case MethodType():
                return [thing.__func__, thing.__self__]
            case Path():
                return [_data_digest(thing)]
        if callable(thing) and (wrapped := getattr(thing, "__wrapped__", None)):
            return [wrapped]
        if isinstance(thing, FunctionType):
            return [sys.modules.get(thing.__module__)]
        is_record = isinstance(thing, SimpleNamespace) or hasattr(thing, "__dataclass_fields__")
        if is_record or _own_file(type(thing).__module__):
            return [type(thing), getattr(thing, "__dict__", None)]
        if type(thing).__module__.partition(".")[0] in sys.stdlib_module_names:
            return []
        with suppress(Exception):  # A table or a sparse array, say. Some objects hold no data.
            return [] if callable(thing) else [joblib.hash(thing)]
        return []

    def _of_module(self, module: ModuleType) -> Iterator[Any]:
        if (file := _own_file(module.__name__)) is None:
            self.libraries.add(_library(module.__name__))
            return
        self.files.add(file)
        outline = _outline(file.read_bytes())
        yield _attributes(module)
        for name in outline.imports:  # Those within functions have not run yet.
            with suppress(Exception):  # Its own import will say what is wrong.
                spec = find_spec(name.partition(".")[0])
                if spec and not _is_installed(Path(spec.origin or "")):
                    yield import_module(name)
                else:
                    self.libraries.add(_library(name))
        for text in outline.data_files:
            yield [_data_digest(folder / text) for folder in (Path(), file.parent)]


@cache
def _library(module: str) -> tuple[str, str]:
    with suppress(PackageNotFoundError, ValueError):
        return (name := module.partition(".")[0]), version(name)
    return "", ""


def _attributes(holder: Any) -> list[Any]:
    """Python and benchopt keep their own notes, such as paths, under names that begin with _."""
    pairs = sorted(pair for pair in vars(holder).items() if pair[0] not in SET_BY_BENCHOPT)
    prefix = "_" if isinstance(holder, type) else "__"
    return [part for name, part in pairs if not name.startswith(prefix) or callable(part)]


def _data_digest(file: Path) -> str | None:
    is_data = file.suffix.lower() in DATA_SUFFIXES and file.is_file()
    return hashlib.sha256(file.read_bytes()).hexdigest() if is_data else None


def _own_file(module: str | None) -> Path | None:
    """Its file, unless it is Python's, a library's or the core's."""
    name = getattr(sys.modules.get(module or ""), "__file__", None)
    if name is None or not name.endswith(".py") or str(module).startswith("bilevel_bench"):
        return None
    file = Path(name).resolve()
    is_core = any(file.is_relative_to(SHARED / part) for part in (*CORE, "__init__.py"))
    return None if is_core or _is_installed(file) else file


def _is_installed(file: Path) -> bool:
    is_library = not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
    is_python = file.is_relative_to(Path(ast.__file__).resolve().parent)
    return is_python or (is_library and not file.is_relative_to(SHARED.parent))


class _Outline(NamedTuple):
    digest: str
    imports: list[str]
    data_files: list[str]


@cache
def _outline(source: bytes) -> _Outline:
    module, imports, texts = ast.parse(source), [], []
    for node in ast.walk(module):
        match node:
            case ast.Import(names):
                imports += [alias.name for alias in names]
            case ast.ImportFrom(str(name), names, 0):
                imports += [name, *(f"{name}.{alias.name}" for alias in names)]
            case ast.Constant(str(text)) if len(text) < 200 and text.endswith(DATA_SUFFIXES):
                texts.append(text)
    return _Outline(sha(_meaning(module)), imports, texts)


def _meaning(node: Any) -> Any:
    """Without the empty fields, which differ between versions of Python."""
    match node:
        case list():
            return [meaning for one in node if (meaning := _meaning(one)) is not None]
        case ast.Expr(ast.Constant(str())):
            return None
        case ast.Raise():
            return "raise"
        case ast.Constant(value):
            return repr(value)
        case ast.AST():
            skipped = ("annotation", "returns", "type_comment")
            fields = ((k, _meaning(v)) for k, v in ast.iter_fields(node) if k not in skipped)
            return type(node).__name__, [(name, value) for name, value in fields if value]
    return node
