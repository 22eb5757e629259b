"""Limits of size. What a file declares is checked before any of it is read."""

import math
import zipfile
from collections.abc import Sequence
from pathlib import Path

from zslbench.errors import ZslbenchError

MOST_ROWS = 20_000_000
MOST_WIDTH = 32_768
MOST_CLASSES = 100_000
MOST_BYTES = 16 << 30  # of an array read whole, a text file, a download, or an archive once unpacked
MOST_JSON_BYTES = 1 << 30
MOST_MEMBERS = 10_000
MOST_INFLATION = 200  # unpacked bytes for each packed one, in archives of over 100 MB


def check_array(what: str, shape: Sequence[int], item_bytes: int) -> None:
    """Raises ZslbenchError if an array of this shape is too large to be read whole."""
    if math.prod(map(int, shape)) * item_bytes > MOST_BYTES:
        raise ZslbenchError(
            f"{what} declares the shape {tuple(map(int, shape))}, past the limit of {MOST_BYTES >> 30} GiB. "
            "Larger features must come as NPY, HDF5 or MAT v7.3."
        )


def check_matrix(what: str, shape: Sequence[int], most_rows: int = MOST_ROWS) -> None:
    """Raises ZslbenchError if features or class vectors of this shape are too many or too wide."""
    if shape[0] > most_rows or shape[1] > MOST_WIDTH:
        raise ZslbenchError(
            f"the {what} have the shape {tuple(shape)}, past the limit of {most_rows:,} rows of {MOST_WIDTH:,}."
        )


def check_file(path: Path, most_bytes: int) -> None:
    """Raises ZslbenchError if a file that has no header to judge it by is too large."""
    if (size := path.stat().st_size) > most_bytes:
        raise ZslbenchError(
            f"{path} has {size:,} bytes, past the limit of {most_bytes >> 30} GiB for its format. Save it as NPY."
        )


def check_archive(what: str, archive: zipfile.ZipFile) -> None:
    """Raises ZslbenchError if an archive would unpack to too much.

    zipfile never unpacks more than a member declares, so the declared sizes can be trusted.
    """
    members = archive.infolist()
    size, packed = sum(m.file_size for m in members), sum(m.compress_size for m in members)
    if len(members) > MOST_MEMBERS or size > MOST_BYTES or size > max(10**8, MOST_INFLATION * packed):
        raise ZslbenchError(
            f"{what} would unpack from {packed:,} bytes to {size:,} in {len(members):,} files. The limits are "
            f"{MOST_BYTES >> 30} GiB, {MOST_INFLATION} times the packed size and {MOST_MEMBERS:,} files."
        )
