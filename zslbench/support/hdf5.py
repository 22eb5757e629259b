"""Writes and reads zslbench's own HDF5 files. Each says its kind and its format version.

h5py is slow to import, so a module that `--help` or `leaderboard` needs imports this one inside a function.
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py

from zslbench.errors import ZslbenchError
from zslbench.support.files import atomically


@contextmanager
def created(path: Path, kind: str, version: int, **options: Any) -> Iterator[Any]:
    """Write an HDF5 file that appears at `path` whole, or not at all. No file lock is needed.

    Args:
        path: Where the file belongs. One that is there is replaced.
        kind: What the file holds, such as "data" or "model". `opened` checks it.
        version: Of the format of that kind.
        **options: For `h5py.File`.

    Yields:
        The open `h5py.File`.

    Raises:
        OSError: If the file cannot be written, as on a full disk. What was at `path` is then unchanged.
    """
    with atomically(path) as partial, _ForgivingFile(partial, "w+") as raw:
        try:
            with h5py.File(raw, "w", locking=False, **options) as file:
                file.attrs.update(kind=kind, format_version=version)
                yield file
        finally:
            if raw.failure:  # also the cause of any other error since
                raise OSError(raw.failure.errno, raw.failure.strerror, str(path))


@contextmanager
def opened(path: Path, kind: str, newest: int) -> Iterator[Any]:
    """Read one of zslbench's own HDF5 files. No file lock is needed.

    Args:
        path: The file.
        kind: What it must hold, as given to `created`.
        newest: The latest version of that kind's format that the caller can read.

    Yields:
        The open `h5py.File`.

    Raises:
        ZslbenchError: If the file is missing, unreadable, of another kind or of a later version, or if the
            block fails on what it finds there.
    """
    if not path.exists():
        raise ZslbenchError(f"There is no file {path}.")
    try:
        with h5py.File(path, "r", locking=False) as file:
            if file.attrs["kind"] != kind:
                raise ZslbenchError(f"{path} is a zslbench {file.attrs['kind']} file, not a {kind} file.")
            if file.attrs["format_version"] > newest:
                raise ZslbenchError(f"{path} has a newer format. Upgrade zslbench.")
            yield file
    except PermissionError as error:
        raise ZslbenchError(f"You have no permission to read {path}.") from error
    except (OSError, LookupError, ValueError, TypeError, MemoryError, RecursionError) as error:
        raise ZslbenchError(f"{path} is damaged, or is not a zslbench {kind} file.") from error


class _ForgivingFile(io.FileIO):
    """Keeps a failed write to itself, because HDF5 can crash the process when it closes a file after one."""

    failure: OSError | None = None

    def write(self, content: Any) -> int:
        rest = memoryview(content).cast("B")
        size = len(rest)
        try:
            while rest and not self.failure:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error
        return size

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return 0
