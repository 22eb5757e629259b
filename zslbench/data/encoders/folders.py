"""The files under a folder."""

import os
from collections import deque
from collections.abc import Collection
from pathlib import Path

from zslbench.errors import ZslbenchError

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm", ".jp2"}
    | {".heic", ".heif", ".avif"}  # named as unreadable where Pillow has no decoder for them
)
_HIDDEN = (".", "__MACOSX", "@eaDir")  # the last holds a Synology drive's thumbnails


def files_under(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """List the files with these suffixes, at any depth and through links, but for hidden ones.

    A link that leads back to a folder above it is not followed.

    Raises:
        ZslbenchError: If a folder cannot be read, since its files would be lost in silence.
    """
    found = []
    waiting = deque[tuple[Path, tuple[Path, ...]]]([(folder, (folder.resolve(),))])
    while waiting:
        current, above = waiting.popleft()
        try:
            with os.scandir(current) as listing:
                entries = [entry for entry in listing if not entry.name.startswith(_HIDDEN)]
        except OSError as error:
            raise ZslbenchError(f"Cannot read the folder {current}: {error.strerror}.") from error
        for entry in entries:
            path = current / entry.name
            if path.is_dir() if entry.is_symlink() else entry.is_dir():
                target = path.resolve()
                if not any(ancestor.is_relative_to(target) for ancestor in above):
                    waiting.append((path, (*above, target)))
            elif path.suffix.lower() in suffixes:
                found.append(path)
            elif entry.is_symlink() and not path.suffix and not path.exists():
                raise ZslbenchError(f"The link {path} leads nowhere. Mend it or remove it.")
    return sorted(found)
