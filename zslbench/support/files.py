"""Files that appear whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PARTIALS = f".{'[0-9a-f]' * 32}.partial"
"""Matches what `atomically` leaves behind if its process is killed."""


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """A hidden name to write a file or folder under. It is renamed to `path` if all goes well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        if partial.is_file():
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        if partial.is_dir():
            shutil.rmtree(partial)
        partial.unlink(missing_ok=True)
