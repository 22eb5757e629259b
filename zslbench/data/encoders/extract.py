"""Turns the labelled files in a folder into features. An interrupted extraction goes on where it stopped."""

import hashlib
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from zslbench.data.encoders.file_list import label_by_table
from zslbench.data.encoders.levels import Labelled, label_by_folders
from zslbench.data.encoders.pair import Encoders, Say
from zslbench.data.importing.arrays import Examples
from zslbench.data.importing.roles import Roles
from zslbench.errors import ZslbenchError
from zslbench.support.config import data_folder
from zslbench.support.files import atomically

_SECONDS_BETWEEN_SAVES = 10
_CACHE_VERSION = 2


class Extracted(NamedTuple):
    """The readable ones of some files."""

    rows: list[int]  # their positions among those files
    features: NDArray[np.float32]
    sketches: NDArray[np.float32]  # by which copies are recognised


def labelled_files(
    folder: Path,
    encoders: Encoders,
    labels: Path | None,
    class_level: int | None,
    roles: Roles,
    known: Callable[[], Sequence[str]] = tuple,
    fewest: int = 1,
) -> Labelled:
    """List the files that the backbone reads, each with its class. None is opened.

    Args:
        folder: Where they are.
        encoders: Tells which kinds of file count.
        labels: A table of file and class. Without one, the folders name the classes.
        class_level: The level of folders that does, 1 being the subfolders. None works it out.
        roles: The roles that the user gave to the table's columns.
        known: Gives the names in the user's class table. It is called only to settle a doubt.
        fewest: How many classes the folders must name.

    Raises:
        ZslbenchError: If the classes cannot be told.
    """
    if not folder.is_dir():
        raise ZslbenchError(f"There is no folder {folder}.")
    if labels and class_level:
        raise ZslbenchError("--labels and --class-level both say where the classes are. Give only one.")
    files = encoders.files_in(folder)
    if labels:
        return label_by_table(folder, files, labels, roles)
    return label_by_folders(folder, files, class_level, known, fewest)


def read_folder(
    folder: Path, encoders: Encoders, say: Say, labels: Path | None = None, class_level: int | None = None
) -> Examples:
    """Encode every labelled file in a folder, whatever split it is in. Nothing is stored.

    Args:
        folder: Has a subfolder for each class, of which one is enough, or the files that `labels` lists.
        encoders: What reads the files.
        say: Is told how the folder was understood, and of each file that is left out.
        labels: A table of file and class.
        class_level: The level of folders that names the classes, 1 being the subfolders. None works it out.

    Returns:
        The features, with each row's class and its path inside the folder.

    Raises:
        ZslbenchError: If the classes cannot be told, or no file can be read.
    """
    roles = Roles()
    found = labelled_files(folder, encoders, labels, class_level, roles)
    for sentence in roles.said:
        say(sentence)
    for key, value in found.about.items():
        if key not in ("training folders", "test folders"):
            say(f"{key.capitalize()}: {value}.")
    if not (batches := list(encoders.batches(found.paths, say))):
        raise ZslbenchError(f"No image in {folder} could be read.")
    label_of = dict(zip(found.paths, found.labels, strict=True))
    read = [path for paths, _ in batches for path in paths]
    return Examples(
        np.concatenate([features for _, features in batches]),
        [label_of[path] for path in read],
        [path.relative_to(folder).as_posix() for path in read],
    )


def extract(folder: Path, paths: Sequence[Path], encoders: Encoders, skipped: Say) -> Extracted:
    """Encode the files that are new or have changed since this backbone last read them.

    Args:
        folder: The folder that the user gave.
        paths: The files under it.
        encoders: What reads them.
        skipped: Is told of each one that cannot be read.

    Raises:
        ZslbenchError: If none can.
    """
    name = _digest(_CACHE_VERSION, folder.resolve(), encoders.backbone_about)
    cache = _Cache(data_folder() / "cache" / f"images-{name}")
    keys = [_key(path, folder) for path in paths]
    todo = [row for row, key in enumerate(keys) if key not in cache.rows]
    try:
        for batch in encoders.feeder.batches([paths[row] for row in todo], with_sketches=True):
            for position, fault in batch.faults.items():
                skipped(f"Skipped {paths[todo[position]]}: {fault}.")
            cache.add([keys[todo[position]] for position in batch.positions], batch.features, batch.sketches)
    finally:
        cache.save()
    if not (rows := [row for row, key in enumerate(keys) if key in cache.rows]):
        raise ZslbenchError(f"No image in {folder} could be read.")
    features, sketches = zip(*(cache.rows[keys[row]] for row in rows), strict=True)
    return Extracted(rows, np.stack(features), np.stack(sketches))


class _Cache:
    """The features and sketches of files, by key, in a folder of NPZ files."""

    def __init__(self, folder: Path) -> None:
        self.rows: dict[str, tuple[NDArray[np.float32], NDArray[np.float32]]] = {}
        self._folder, self._unsaved, self._saved_at = folder, list[str](), time.monotonic()
        for path in folder.glob("[!.]*.npz"):
            with suppress(Exception), path.open("rb") as file:  # a damaged part is extracted again
                part = np.load(file, allow_pickle=False)
                self._remember(part["keys"].tolist(), part["features"], part["sketches"])

    def add(self, keys: list[str], features: NDArray[np.float32], sketches: NDArray[np.float32]) -> None:
        self._remember(keys, features, sketches)
        self._unsaved += keys
        if time.monotonic() - self._saved_at > _SECONDS_BETWEEN_SAVES:
            self.save()

    def save(self) -> None:
        keys, self._unsaved, self._saved_at = self._unsaved, [], time.monotonic()
        if not keys:
            return
        features, sketches = zip(*(self.rows[key] for key in keys), strict=True)
        try:
            with atomically(self._folder / f"{uuid.uuid4().hex}.npz") as partial, partial.open("wb") as file:
                np.savez(file, keys=keys, features=features, sketches=sketches)
        except OSError as error:
            raise ZslbenchError(f"Cannot save features in {self._folder}: {error.strerror}.") from error

    def _remember(
        self, keys: list[str], features: NDArray[np.float32], sketches: NDArray[np.float32]
    ) -> None:
        self.rows.update(zip(keys, zip(features, sketches, strict=True), strict=True))


def _key(path: Path, folder: Path) -> str:
    status = path.stat() if path.exists() else path.lstat()
    return _digest(path.relative_to(folder), status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:20]
