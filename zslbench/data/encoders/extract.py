"""A folder of images, one subfolder a class, to features. An interrupted extraction goes on where it stopped."""

import hashlib
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from zslbench.data.encoders.pair import Encoders
from zslbench.data.encoders.pretrained import ImageEncoder, images_in
from zslbench.data.importing.arrays import Examples, read_numpy
from zslbench.errors import ZslbenchError
from zslbench.support.config import data_folder
from zslbench.support.files import atomically


def images_by_class(folder: Path) -> dict[Path, str]:
    """Each image's class, which is the name of the subfolder that it is under."""
    if not folder.is_dir():
        raise ZslbenchError(f"There is no folder {folder}.")
    subfolders = sorted(
        p for p in folder.iterdir() if p.is_dir() and not p.name.startswith((".", "__MACOSX"))
    )
    classes = {image: subfolder.name for subfolder in subfolders for image in images_in(subfolder)}
    if len(found := {name.lower() for name in classes.values()}) < 2 or found <= {
        "train",
        "val",
        "valid",
        "test",
    }:
        raise ZslbenchError(
            f"{folder} must have a subfolder of images for each class, and two classes or more."
        )
    return classes


def extract(
    folder: Path, classes: dict[Path, str], encoder: ImageEncoder, skipped: Callable[[str], None]
) -> Examples:
    """Each batch is saved as it is finished, under its images' paths, sizes and times."""
    cache = data_folder() / "cache" / f"images-{_digest(folder.resolve(), encoder.about, encoder.version)}"
    keys = {path: _key(path, folder) for path in classes}
    done = dict(_saved(cache))
    todo = [path for path, key in keys.items() if key not in done]
    for paths, features in encoder.batches(todo, skipped):
        read = [keys[path] for path in paths]
        with atomically(cache / f"{uuid.uuid4().hex}.npz") as partial, partial.open("wb") as file:
            np.savez(file, keys=read, features=features)
        done.update(zip(read, features, strict=True))
    if not (kept := [path for path, key in keys.items() if key in done]):
        raise ZslbenchError(f"No image in {folder} could be read.")
    features = np.stack([done[keys[path]] for path in kept])
    return Examples(
        features, [classes[path] for path in kept], [path.relative_to(folder).as_posix() for path in kept]
    )


def read_folder(
    folder: Path,
    encoders: Encoders,
    say: Callable[[str], None],
    labels: Path | None = None,
    class_level: int | None = None,
) -> Examples:
    """Encode the files in a folder's subfolders, which name their classes."""
    paths = [path for path in encoders.files_in(folder) if path.parent != folder]
    if not (batches := list(encoders.batches(paths, say))):
        raise ZslbenchError(f"{folder} must have a subfolder of images for each class.")
    read = [path.relative_to(folder) for batch, _ in batches for path in batch]
    features = np.concatenate([features for _, features in batches])
    return Examples(features, [path.parts[0] for path in read], [path.as_posix() for path in read])


def _saved(cache: Path) -> Iterator[tuple[str, NDArray[np.float32]]]:
    for path in cache.glob("[!.]*.npz"):
        with suppress(ZslbenchError):  # a damaged batch is extracted again
            batch = read_numpy(path)
            yield from zip(batch["keys"].tolist(), batch["features"], strict=True)


def _key(path: Path, folder: Path) -> str:
    status = path.stat() if path.exists() else path.lstat()
    return _digest(path.relative_to(folder), status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:20]
