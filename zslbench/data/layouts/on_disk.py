"""Data sets given by path. The layout is told from the files, and converted once to a store."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from zslbench.data.layouts import imagenet, xlsa17
from zslbench.data.layouts.matfile import MatFile
from zslbench.data.layouts.sae_demo import read_sae_demo
from zslbench.data.storage import read_store, store_facts, write_store
from zslbench.dataset import Data, Dataset
from zslbench.errors import ZslbenchError, listing
from zslbench.support.config import data_folder


def mat_files(folder: Path) -> list[Path]:
    return sorted(p for p in folder.iterdir() if p.suffix.lower() == ".mat" and not p.name.startswith("."))


def holds_data(path: Path) -> bool:
    return (
        path.suffix.lower() in (".mat", ".h5") if path.is_file() else path.is_dir() and bool(mat_files(path))
    )


class OnDisk(Dataset):
    """A folder, or one file in it, in any layout that is read. It is named after the folder, as spelled."""

    def __init__(self, path: str | Path, variant: str = "imagenet-2") -> None:
        self.path, self.variant = Path(path), variant
        self.folder = self.path.parent if self.path.is_file() else self.path
        self.is_store = self.path.suffix == ".h5" and self.path.is_file()
        self.mats = mat_files(self.folder)
        self.is_xlsa17 = any(map(xlsa17.is_split_file, self.mats)) and self.path.suffix != ".h5"
        alone = self.path.is_file() and not self.is_xlsa17
        self.name = self.path.stem if alone else Path(os.path.abspath(self.folder)).name  # noqa: PTH100

    def load(self) -> Data:
        if self.is_store:
            return read_store(self.path)
        files, read = self._layout()
        real = [file.resolve() for file in files]
        cached = data_folder() / "cache" / f"{hashlib.sha256(repr(real).encode()).hexdigest()[:20]}.h5"
        code = [file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py"))]
        versions = [(s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino) for s in map(Path.stat, real)]
        stamp = hashlib.sha256(b"".join([repr(versions).encode(), *code])).hexdigest()
        with suppress(ZslbenchError):
            if store_facts(cached)["stamp"] == stamp:
                return read_store(cached)
        data = read()
        try:
            write_store(cached, data, stamp)
        except OSError:  # with no room for the copy, the files are read each time
            return data
        return read_store(cached)

    def read(self) -> Data:
        """From the files themselves."""
        return self.load() if self.is_store else self._layout()[1]()

    def is_imagenet(self) -> bool:
        return not self.is_xlsa17 and self.path.is_dir() and any("w2v" in MatFile(file) for file in self.mats)

    def _layout(self) -> tuple[list[Path], Callable[[], Data]]:
        named = self.path if self.path.is_file() else None
        reader: Callable[..., Data]
        if named and named.suffix.lower() != ".mat":
            raise ZslbenchError(
                f"{named} is not a .mat file. For tables and arrays, use `zslbench data import`."
            )
        if self.is_xlsa17:
            files, reader = xlsa17.choose_files(self.mats, named), xlsa17.read_xlsa17
        elif self.is_imagenet():
            files, reader = imagenet.choose_files(self.mats, self.variant), imagenet.read_imagenet
        elif (
            len(demos := [file for file in ([named] if named else self.mats) if "X_tr" in MatFile(file)]) == 1
        ):
            files, reader = demos, read_sae_demo
        else:
            inside = demos or sorted(path.parent for path in self.folder.glob(f"*/{xlsa17.SPLIT_FILE}"))
            remedy = "Put the split file there; for a folder of images, use `zslbench data extract`"
            remedy = f"Name one inside it: {listing(inside)}" if inside else remedy
            raise ZslbenchError(f"{self.folder} has no {xlsa17.SPLIT_FILE}. {remedy}.")
        return files, partial(reader, *files)
