"""A checked data set as one versioned HDF5 file, which loads at once."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from zslbench.data.checks import Digest, check_finite, checked
from zslbench.data.rows import FileRows, blocks, runs
from zslbench.dataset import Data
from zslbench.errors import ZslbenchError
from zslbench.support.files import atomically

FORMAT_VERSION = 2  # version 1 has no same_space or logit_scale, and means their defaults
IN_MEMORY_BYTES = 1 << 30  # larger features stay in the file
_ARRAYS = ("labels", "semantics", "trainval", "test_seen", "test_unseen")
_NAMES = ("class_names", "attribute_names", "feature_names", "row_names")


@dataclass(frozen=True, eq=False)
class StoredData(Data):
    """Checked when it was written. A changed copy made with `replace` loses the digest."""

    digest: str = field(default="", init=False)


def write_store(path: Path, data: Data, stamp: str = "", keep: str | None = None) -> None:
    """If `keep` is given and the data has another digest, the file at `path` stays as it is."""
    data = checked(data)
    (count, width), digest = data.features.shape, Digest(data)
    # The training rows stand together, so that they can be mapped as one tensor with no test row in it.
    order = np.r_[data.trainval, np.setdiff1d(np.arange(count), data.trainval, assume_unique=True)]
    places = np.argsort(order)
    with atomically(path) as partial:
        if (needed := 4 * count * width) > shutil.disk_usage(path.parent).free:
            raise OSError(28, f"No room for {needed / 1e9:,.1f} GB", str(path.parent))
        with h5py.File(partial, "w", alignment_threshold=1 << 20, alignment_interval=4096) as file:
            features = file.create_dataset("features", (count, width), "<f4")
            for start, block in blocks(data.features):
                check_finite("features", block, start)
                digest.add(block)
                own = places[start : start + len(block)]
                inner = np.argsort(own)
                for first, stop in runs(own := own[inner]):
                    features[own[first] : own[first] + stop - first] = block[inner[first:stop]]
            file["places"] = places
            for key in _ARRAYS:
                file[key] = getattr(data, key)
            text: dict[str, object] = {key: list(getattr(data, key)) for key in _NAMES} | {
                "about": dict(data.about)
            }
            text |= {"same_space": bool(data.same_space), "logit_scale": float(data.logit_scale)}
            file["text"] = np.frombuffer(json.dumps(text).encode(), np.uint8)
            file.attrs.update(kind="data", format_version=FORMAT_VERSION, digest=digest.value(), stamp=stamp)
        if keep not in (None, digest.value()):
            raise ZslbenchError(
                f"Other data is already stored as '{path.stem}'. Choose another --name, or add --replace."
            )


def read_store(path: Path) -> StoredData:
    with opened(path, "data", FORMAT_VERSION) as file:
        features, places = file["features"], file["places"][:]
        rows = FileRows(path, path.stat().st_ino, int(features.id.get_offset()), features.shape, places)
        data = StoredData(
            rows if features.nbytes > IN_MEMORY_BYTES else features[:][places],
            **{key: file[key][:] for key in _ARRAYS},
            **json.loads(file["text"][:].tobytes()),
        )
        object.__setattr__(data, "digest", str(file.attrs["digest"]))
    return data


def store_facts(path: Path) -> dict[str, Any]:
    """The digest, the stamp and the sizes, without reading any array."""
    with opened(path, "data", FORMAT_VERSION) as file:
        return {**file.attrs, "features": file["features"].shape, "semantics": file["semantics"].shape}


@contextmanager
def opened(path: Path, kind: str, newest: int) -> Iterator[Any]:
    """One of zslbench's own HDF5 files, with whatever is wrong in it reported in one sentence."""
    if not path.exists():
        raise ZslbenchError(f"There is no file {path}.")
    try:
        with h5py.File(path, "r", locking=False) as file:
            if file.attrs["kind"] != kind:
                raise KeyError(kind)
            if file.attrs["format_version"] > newest:
                raise ZslbenchError(f"{path} has a newer format. Upgrade zslbench.")
            yield file
    except (OSError, LookupError, ValueError, TypeError, MemoryError, RecursionError) as error:
        raise ZslbenchError(f"{path} is damaged, or is not a zslbench {kind} file.") from error
