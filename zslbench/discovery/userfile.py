"""Imports a user's FILE.py afresh, together with the modules that lie beside it."""

import hashlib
import importlib
import sys
from pathlib import Path
from types import ModuleType

from zslbench.errors import ZslbenchError, blamed


class _Neighbours:
    """The folder of the file last imported, which stays on sys.path for imports made during a run."""

    folder: str | None = None
    imported_before: frozenset[str] = frozenset()

    def move_to(self, folder: Path) -> None:
        """Forget what came from the old folder: it may have been edited, or share a name with the new."""
        if self.folder in sys.path:
            added = sys.modules.keys() - self.imported_before
            neighbours = {name for name in added if "." not in name and _is_from(Path(self.folder), name)}
            for name in added:
                if name.partition(".")[0] in neighbours:
                    del sys.modules[name]
            sys.path.remove(self.folder)
        self.folder, self.imported_before = str(folder), frozenset(sys.modules)
        sys.path.append(self.folder)
        importlib.invalidate_caches()


_neighbours = _Neighbours()


def import_file(path: Path) -> ModuleType:
    """Run a file as a new module. Raises ZslbenchError if it is missing or fails."""
    if not path.is_file():
        raise ZslbenchError(f"There is no file {path}. Check the path before the colon.")
    path = path.resolve()
    _neighbours.move_to(path.parent)
    module = ModuleType(f"_zslbench_file_{hashlib.sha256(bytes(path)).hexdigest()[:8]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    with blamed(f"Cannot import {path}"):
        # Compiled here because Python's bytecode cache misses an edit made within the same second.
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module


def _is_from(folder: Path, top: str) -> bool:
    module = sys.modules.get(top)
    places = {getattr(module, "__file__", None), *getattr(module, "__path__", ())}
    return top != "zslbench" and not places.isdisjoint((str(folder / f"{top}.py"), str(folder / top)))
