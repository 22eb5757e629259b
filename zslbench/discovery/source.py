"""A digest of all the code that could change a method's results."""

import ast
import hashlib
import sys
import uuid
from collections.abc import Iterator
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from weakref import WeakKeyDictionary

from zslbench.errors import is_library
from zslbench.method import Method

_EVALUATION = "zslbench.evaluation.stages"
_as_imported: WeakKeyDictionary[object, tuple[object, bytes]] = WeakKeyDictionary()


def source_digest(method: type[Method]) -> str:
    """Follows imports from the method's modules and from the evaluation code.

    It enters the packages of the method and its base classes, zslbench's own, and whatever is not
    an installed library. A class that no file determines gets a digest that never recurs.
    """
    classes = [cls for cls in method.__mro__ if issubclass(cls, Method)]
    if any("<locals>" in cls.__qualname__ or not _locate(cls.__module__) for cls in classes):
        return uuid.uuid4().hex[:16]
    pending = [_EVALUATION, *(cls.__module__ for cls in classes)]
    own = {name.partition(".")[0] for name in pending}
    visited = {"", "zslbench"}  # the top module only re-exports, the command line and reports among the rest
    sources = []
    while pending:
        name = pending.pop()
        if name in visited:
            continue
        visited.add(name)
        top = name.partition(".")[0]
        followed = top in own or top.startswith("zslbench") or _is_local(top)
        if followed and (path := _locate(name)):
            source = _source(name, path)
            sources.append(hashlib.sha256(source).digest())
            if path.suffix == ".py":
                parent = name.rpartition(".")[0]
                pending += [parent, *_imports(source, name if path.stem == "__init__" else parent)]
    return hashlib.sha256(method.__qualname__.encode() + b"".join(sorted(sources))).hexdigest()[:16]


def _is_local(top: str) -> bool:
    path = None if top in sys.stdlib_module_names else _locate(top)
    return top not in sys.stdlib_module_names and not (path and is_library(path))


def _locate(name: str) -> Path | None:
    """A module's file, found without importing it or its parents."""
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
    return tuple(name for node in ast.walk(tree) for name in _imported(node, package))


def _imported(node: ast.AST, package: str) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        anchor = package.rsplit(".", node.level - 1)[0] if node.level else ""
        if module := ".".join(filter(None, (anchor, node.module))):
            yield module
            yield from (f"{module}.{alias.name}" for alias in node.names)  # these may be submodules
