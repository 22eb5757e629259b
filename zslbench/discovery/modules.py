"""Modules' files, and the imports that lead from one to the next."""

import ast
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from weakref import WeakKeyDictionary

from zslbench.errors import is_library

BUILT_IN = frozenset({"zslbench", "zslbench_plugins"})
_as_imported: WeakKeyDictionary[object, tuple[object, bytes]] = WeakKeyDictionary()


def imported_sources(modules: Iterable[str], follows: Callable[[str], bool]) -> list[tuple[Path, bytes]]:
    """Read some modules and all that they import, without importing any.

    Args:
        modules: The names to start from. One that has no file is passed over.
        follows: Tells from the name of a top-level package whether to enter it.

    Returns:
        Each file with its content, in the order of the modules' names.
    """
    pending, found = list(modules), {}
    visited = {""}
    while pending:
        name = pending.pop()
        # No figure depends on the top module, which only re-exports, or on how a finished model is served.
        if name in visited or name == "zslbench" or name.split(".")[:2] == ["zslbench", "serving"]:
            continue
        visited.add(name)
        if follows(name.partition(".")[0]) and (path := locate(name)):
            source = _source(name, path)
            found[name] = path, source
            if path.suffix == ".py":
                parent = name.rpartition(".")[0]
                pending += [parent, *_imports(source, name if path.stem == "__init__" else parent)]
    return [found[name] for name in sorted(found)]


def is_local(package: str) -> bool:
    """Whether a top-level package is neither Python's own nor an installed library."""
    if not package or package in sys.stdlib_module_names:
        return False
    places = [locate(package), *map(Path, getattr(sys.modules.get(package), "__path__", ()))]
    return not any(place and is_library(place) for place in places)


def locate(name: str) -> Path | None:
    """Return a module's file, found without importing it or its parents."""
    if name in sys.modules:
        file = getattr(sys.modules[name], "__file__", None)
    else:
        top, *rest = name.split(".")
        spec = getattr(sys.modules[top], "__spec__", None) if top in sys.modules else find_spec(top)
        for part in rest:
            folders = spec.submodule_search_locations if spec else None
            spec = PathFinder.find_spec(part, list(folders)) if folders else None
        file = spec.origin if spec else None
    return Path(file) if file and Path(file).is_file() else None


def _source(name: str, path: Path) -> bytes:
    """An imported module keeps its first reading until it is reloaded, since that is the code that runs."""
    if (module := sys.modules.get(name)) is None:
        return path.read_bytes()
    if module not in _as_imported or _as_imported[module][0] is not module.__spec__:
        _as_imported[module] = module.__spec__, path.read_bytes()
    return _as_imported[module][1]


@cache
def _imports(source: bytes, package: str) -> tuple[str, ...]:
    try:
        tree = ast.parse(source)
    except SyntaxError:  # it cannot be imported either; that is reported if the method tries
        return ()
    return tuple(name for node in _statements(tree) for name in _imported(node, package))


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """Like ast.walk, but past the expressions, which are most of the nodes and hold no import."""
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        for inner in getattr(node, field, ()):
            yield inner
            yield from _statements(inner)


def _imported(node: ast.AST, package: str) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        anchor = package.rsplit(".", node.level - 1)[0] if node.level else ""
        if module := ".".join(filter(None, (anchor, node.module))):
            yield module
            yield from (f"{module}.{alias.name}" for alias in node.names)  # these may be submodules
