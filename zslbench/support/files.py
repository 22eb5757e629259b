"""Files that appear whole or not at all, and locks that hold on a cluster's file system."""

import hashlib
import os
import shutil
import socket
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fnmatch import filter as matching
from functools import cache
from pathlib import Path

PARTIALS = f".{'[0-9a-f]' * 32}.partial"
"""Matches the name of a file being written: 8 digits for the machine, 8 for the process and 16 random ones."""

_ABANDONED_AFTER = 24 * 3600  # seconds without a change, for a writer on another machine
_LEASE = 60  # seconds for which a lock outlives a holder that died on another machine
_CROWDED = 1000  # entries, above which a process searches a folder for leftovers only once
_crowded_folders: set[Path] = set()


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Write a file or a folder under a hidden name, and rename it to `path` if the block succeeds.

    Missing folders are made, and what killed writers left in the same folder is removed.

    Args:
        path: Where the finished file or folder belongs. A file that is there is replaced.

    Yields:
        The hidden path, at which nothing exists yet.

    Raises:
        OSError: If the folder cannot be written. What was at `path` is then unchanged.
    """
    with scratch_path(path.parent) as partial:
        yield partial
        if partial.is_file():
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
        partial.replace(path)


@contextmanager
def scratch_path(folder: Path) -> Iterator[Path]:
    """A free hidden path in `folder`. What is made there is removed afterwards, by a later writer if need be."""
    folder.mkdir(parents=True, exist_ok=True)
    clear_leftovers(folder)
    path = folder / f".{_machine()}{os.getpid():08x}{uuid.uuid4().hex[:16]}.partial"
    try:
        yield path
    finally:
        _remove(path)


def clear_leftovers(folder: Path) -> None:
    """Remove the unfinished files in `folder` whose writers are gone. It never fails."""
    folder = folder.absolute()
    if folder in _crowded_folders:
        return
    try:
        names = os.listdir(folder)  # noqa: PTH208 (twice as fast)
    except OSError:
        return
    if len(names) > _CROWDED:
        _crowded_folders.add(folder)
    for name in matching(names, PARTIALS):
        with suppress(OSError):  # another user's, or just removed by another process
            if _is_abandoned(folder / name):
                _remove(folder / name)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Wait until no other process holds the lock on `path`, and hold it during the block.

    The lock is a hidden file beside `path`, which its holder keeps fresh. It needs no `flock`, which cluster
    file systems lack or apply to one node only. It is not re-entrant. A dead holder's lock is taken over.

    Args:
        path: The file that is about to be read and then written. It need not exist.

    Raises:
        OSError: If the folder cannot be written.
    """
    from filelock import SoftFileLease  # slow to import, and most commands lock nothing

    path.parent.mkdir(parents=True, exist_ok=True)
    with SoftFileLease(path.with_name(f".{path.name}.lock"), lease_duration=_LEASE):
        yield


@cache
def _machine() -> str:
    """Eight digits that are the same wherever a process id means the same process."""
    namespace = Path("/proc/self/ns/pid")  # containers may share a host name
    place = f"{socket.gethostname()} {namespace.stat().st_ino if namespace.exists() else ''}"
    return hashlib.sha256(place.encode()).hexdigest()[:8]


def _is_abandoned(partial: Path) -> bool:
    machine, process = partial.name[1:9], int(partial.name[9:17], 16)
    if machine == _machine() and os.name == "posix":
        try:
            os.kill(process, 0)  # sends nothing, and fails if there is no such process
        except ProcessLookupError:
            return True
        return False
    changed = max(path.stat().st_mtime for path in (partial, *partial.rglob("*")))
    return time.time() - changed > _ABANDONED_AFTER


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
