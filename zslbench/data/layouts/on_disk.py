"""Data sets given by path. The layout is told from the files, and converted once to a store."""

import hashlib
import inspect
import re
import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

import h5py

from zslbench.data import checks, rows, storage
from zslbench.data.layouts import imagenet, xlsa17
from zslbench.data.layouts.matfile import MatFile, mat_files
from zslbench.data.layouts.sae_demo import is_demo_file, read_sae_demo
from zslbench.dataset import Data, Dataset
from zslbench.errors import ZslbenchError, listing
from zslbench.support.config import data_folder
from zslbench.support.files import locked

_PAIR = re.compile(r"(.+?\.mat)\+(.+)", re.IGNORECASE)
_ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".7z", ".rar")


class Layout(NamedTuple):
    """How a data set is read from its files."""

    files: Sequence[Path]
    read: Callable[[], Data]
    base_name: str
    particulars: Sequence[str] = ()  # what tells it from the other data sets of that base name


def holds_data(path: Path) -> bool:
    """Whether a path is a MAT or .h5 file, or a folder with MAT files. No file is opened."""
    if path.is_file():
        return path.suffix.lower() in (".mat", ".h5")
    return path.is_dir() and bool(mat_files(path))


class OnDisk(Dataset):
    """A data set in a layout that papers publish, or in zslbench's own file.

    It is named after its folder, with the name of any file or folder that was chosen among several.

    Args:
        path: A folder, or one file in it.
        variant: For an ImageNet folder, "imagenet-1" or "imagenet-2".
        split: A split file or its folder, if `path` is a feature file that goes with several.

    Example:
        >>> zslbench.run("eszsl", "gzsl", OnDisk("CUB/vit.mat", split="CUB/sent_splits.mat"))
    """

    def __init__(
        self, path: str | Path, variant: str = "imagenet-2", *, split: str | Path | None = None
    ) -> None:
        self.path, self.variant = Path(path), variant
        self.split = Path(split) if split else None
        self.folder = self.path.parent if self.path.is_file() else self.path
        self.is_store = self.path.is_file() and self.path.suffix.lower() == ".h5"
        self.name = self.path.stem if self.path.is_file() else xlsa17.folder_name(self.folder)
        with suppress(ZslbenchError):  # `load` reports it
            layout = self.layout()
            self.name = "-".join([layout.base_name, *layout.particulars])

    @classmethod
    def paired(cls, text: str) -> Self | None:
        """The data set that FEATURES.mat+SPLIT stands for, or None if `text` is not of that form.

        SPLIT is a split file or its folder, relative to the feature file's folder or else to the working one.
        """
        match = _PAIR.fullmatch(text)
        if not match or not (features := Path(match[1]).expanduser()).is_file():
            return None
        for split in (features.parent / match[2], Path(match[2]).expanduser()):
            if split.exists():
                return cls(features, split=split)
        raise ZslbenchError(f"There is no {features.parent / match[2]}. After the +, name a split file.")

    def load(self) -> Data:
        """Read the converted copy, which is made first if the files or the readers have changed."""
        if self.is_store:
            return self.read()
        layout = self.layout()
        files = [path.resolve() for path in layout.files]
        identity = repr((files, self.variant))
        copy = data_folder() / "cache" / f"{hashlib.sha256(identity.encode()).hexdigest()[:20]}.h5"
        stamp = _stamp(files)
        if data := _read_if_current(copy, stamp):
            return data
        try:
            with locked(copy):  # so that a sweep's jobs convert once, and none replaces a file in use
                if data := _read_if_current(copy, stamp):
                    return data
                storage.write_store(copy, data := layout.read(), stamp)
        except OSError:  # with no room for the copy, the files are read each time
            return data or layout.read()
        return storage.read_store(copy)

    def read(self) -> Data:
        """Read the files themselves."""
        return self.layout().read()

    def layout(self) -> Layout:
        """Tell the layout from the files' keys.

        Raises:
            ZslbenchError: If the path is no data set, or could be several. The message says what to do.
        """
        if self.is_store:
            return Layout([self.path], partial(_read_own_file, self.path), self.path.stem)
        if self.split:
            return _xlsa17(self.split, self.path)
        return self._layout_of_file() if self.path.is_file() else self._layout_of_folder()

    def _layout_of_file(self) -> Layout:
        path = self.path
        if path.suffix.lower() != ".mat":
            raise _no_data_set(path)
        if xlsa17.is_split_file(path):
            return _xlsa17(path, path if xlsa17.is_feature_file(path) else None)
        if not xlsa17.is_feature_file(path) and is_demo_file(path):
            return Layout([path], partial(read_sae_demo, path), path.stem)
        if xlsa17.split_files(self.folder):
            return _xlsa17(self.folder, path)
        if {"w2v", "features_val"} & set(MatFile(path).keys()):
            raise ZslbenchError(f"{path} is one of ImageNet's files. Name their folder: {self.folder}")
        raise self._no_split(path)

    def _layout_of_folder(self) -> Layout:
        folder, name = self.folder, xlsa17.folder_name(self.folder)
        if xlsa17.usual_split_files(folder):
            return _xlsa17(folder, None)
        if imagenet.holds_imagenet(folder):
            files = imagenet.find_files(folder)
            return Layout(files.paths(), partial(imagenet.read_imagenet, files, self.variant), name)
        demos = [path for path in mat_files(folder) if is_demo_file(path)]
        if len(demos) > 1:
            raise ZslbenchError(f"{folder} holds several data sets. Name one inside it: {listing(demos)}.")
        if demos:
            return Layout(demos, partial(read_sae_demo, demos[0]), name)
        raise self._no_split(next(iter(xlsa17.feature_files(folder)), None))

    def _no_split(self, features: Path | None) -> ZslbenchError:
        lack = f"{self.folder} has no {xlsa17.SPLIT_FILE}"
        inside = [
            xlsa17.as_typed(split, next(iter(xlsa17.feature_files(split.parent)), features))
            for split in xlsa17.splits_below(self.folder)
        ]
        if inside:
            return ZslbenchError(f"{lack}. Name one inside it: {listing(inside)}.")
        if features:
            MatFile(features)  # says so if the file is damaged
            return ZslbenchError(f"{lack}. Put the split file there. {_import_advice(features)}")
        if any("w2v" in MatFile(path) for path in mat_files(self.folder)):
            return ZslbenchError(
                f"{self.folder} lacks ImageNet's features. Put ILSVRC2012_res101_feature.mat there."
            )
        return ZslbenchError(
            f"{lack}, and no features. For a folder of images use `zslbench data extract`, for tables and "
            "arrays `zslbench data import`, and for data sets further down `zslbench data add`."
        )


def _xlsa17(split: Path, features: Path | None) -> Layout:
    choice = xlsa17.choose_files(split, features)
    files = choice.split, choice.features, choice.labels
    base_name = xlsa17.folder_name(choice.features.parent)
    return Layout(files, partial(xlsa17.read_xlsa17, *files), base_name, choice.particulars)


def _read_own_file(path: Path) -> Data:
    with suppress(OSError), h5py.File(path, "r", locking=False) as file:  # `read_store` reports damage
        if "kind" not in file.attrs:
            raise _no_data_set(path)
    return storage.read_store(path)


def _no_data_set(path: Path) -> ZslbenchError:
    if path.suffix.lower() in _ARCHIVES:
        remedy = "Unpack it, and run `zslbench data add` on the folder."
    elif path.suffix.lower() in (".pkl", ".pickle"):
        remedy = (
            "zslbench never loads a pickle. Save its arrays with numpy.savez, for `zslbench data import`."
        )
    else:
        remedy = _import_advice(path)
    return ZslbenchError(f"{path} is not a data set that can be read by path. {remedy}")


def _import_advice(path: Path) -> str:
    command = f"zslbench data import NAME --features {shlex.quote(str(path))} --classes TABLE"
    return f"To make a data set of the features in it, run `{command}`."


def _read_if_current(copy: Path, stamp: str) -> Data | None:
    with suppress(ZslbenchError):
        if storage.store_facts(copy)["stamp"] == stamp:
            return storage.read_store(copy)
    return None


def _stamp(files: list[Path]) -> str:
    """Changes with the files, and with the code that reads, checks, digests and stores them."""
    versions = [(s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino) for s in map(Path.stat, files)]
    stamp = hashlib.sha256(repr(versions).encode())
    readers = sorted(Path(__file__).parent.glob("*.py"))
    for source in [*readers, *(Path(inspect.getfile(module)) for module in (checks, rows, storage))]:
        stamp.update(source.read_bytes())
    return stamp.hexdigest()
