"""Data sets kept by name in the data folder."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from zslbench.data.layouts import imagenet, standard, xlsa17
from zslbench.data.layouts.matfile import mat_files, subfolders
from zslbench.data.layouts.on_disk import OnDisk
from zslbench.data.layouts.sae_demo import is_demo_file
from zslbench.data.storage import read_store, store_facts, write_store
from zslbench.dataset import Data, Dataset
from zslbench.discovery.registry import Registry
from zslbench.errors import ZslbenchError, blamed, listing
from zslbench.support.config import data_folder
from zslbench.support.files import locked

_LEVELS = 3  # of folders below the given one that `add` searches


class Kept(Dataset):
    """The data set that is stored under a name, in any letter case."""

    def __init__(self, name: str = "") -> None:
        self.name = name

    def load(self) -> Data:
        """Read the stored data set of this name."""
        if path := kept_files().get(self.name.casefold()):
            return read_store(path)
        raise ZslbenchError(f"it is not in {data_folder()} yet. {standard.how_to_get(self.name)}")


@dataclass
class Added:
    """What came of storing several data sets."""

    names: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)  # of the data sets that were not stored
    notes: list[str] = field(default_factory=list)  # on files that are no data set


def kept_files() -> dict[str, Path]:
    """The stored data sets' files, by name in lower case."""
    return {path.stem.casefold(): path for path in sorted(data_folder().glob("[!.]*.h5"))}


def check_name(name: str) -> None:
    """Raise a `ZslbenchError` if a stored data set cannot have this name."""
    if not re.fullmatch(r"\w[\w .+()-]{0,79}", name) or name.endswith((".py", " ")):
        raise ZslbenchError(f"'{name}' cannot name a data set. Give a --name of letters, digits, - and _.")
    offered = {offer.entry.name.casefold() for offer in Registry.discover().offers if offer.kind == "dataset"}
    if name.casefold() in offered.difference(standard.NAMES):
        raise ZslbenchError(f"'{name}' is the name of an installed data set. Give another --name.")


def keep(name: str, data: Data, overwrite: bool = False) -> str:
    """Store a data set under a name, which never silently comes to mean other data.

    Args:
        name: What `--dataset` will take.
        data: The data set.
        overwrite: Whether other data under that name may be replaced.

    Returns:
        The name, in the letter case in which it was first stored.

    Raises:
        ZslbenchError: If the name is unfit or taken, the data is faulty, or the folder cannot be written.
    """
    check_name(name)
    key = name.casefold()
    if key in standard.NAMES and "published" not in data.about:
        data = _marked_as_local(key, data)
    try:
        with locked(data_folder() / key):  # or two commands could both find the name free
            path = kept_files().get(key, data_folder() / f"{name}.h5")
            present = store_facts(path)["digest"] if path.exists() and not overwrite else None
            write_store(path, data, keep=present)
    except OSError as error:
        raise ZslbenchError(
            f"Cannot store '{name}' in {data_folder()}: {error.strerror or error}. "
            "Mend that, or set ZSLBENCH_DATA to another folder."
        ) from error
    return path.stem


def add(path: Path, name: str | None = None, overwrite: bool = False, unseen: str | None = None) -> Added:
    """Store each data set at `path`, or up to three folders below it.

    Args:
        path: A folder, a file, or FEATURES.mat+SPLIT.
        name: For the one data set there. The default is the standard name if the split is recognised, and
            otherwise the folder's.
        overwrite: Whether other data under the same names may be replaced.
        unseen: For ImageNet, the list of unseen classes. See `imagenet.read_imagenet`.

    Returns:
        The names stored, and the fault of each data set that was not. One fault does not stop the others.

    Raises:
        ZslbenchError: If there is no such path, or an option does not fit what is there.
    """
    added = Added()
    if path.is_dir():
        sources = list(_sources_under(path, _LEVELS, added.notes)) or [OnDisk(path)]
    elif source := OnDisk(path) if path.exists() else OnDisk.paired(str(path)):
        sources = [source]
    else:
        raise ZslbenchError(f"There is no {path}.")
    if name and len(sources) > 1:
        found = listing(source.name for source in sources)
        raise ZslbenchError(f"--name needs one data set, but {path} holds {found}.")
    if unseen and not any(map(_is_imagenet, sources)):
        raise ZslbenchError("--unseen is for ImageNet's files. For a new split, use `zslbench data split`.")

    for source in sources:
        try:
            with blamed(f"Data set '{source.name}'"):
                for new_name, data in _named_data(source, name, unseen):
                    # What this command has just stored is never replaced by a namesake.
                    is_new = new_name.casefold() not in map(str.casefold, added.names)
                    kept = keep(new_name, data, overwrite and is_new)
                    if is_new:
                        added.names.append(kept)
        except ZslbenchError as error:
            added.faults.append(str(error))
    return added


def _marked_as_local(name: str, data: Data) -> Data:
    """With a note that data under a standard name did not come from its publisher."""
    if name.startswith("imagenet") or standard.standard_name(data) == name:
        what = "was added from a local copy"
    else:
        what = f"does not have the standard {name} split's sizes"
    note = f"this {what}, and may not hold the published features. It is ranked only with identical data."
    if earlier := data.about.get("note"):
        note = f"{earlier} {note[0].upper()}{note[1:]}"
    return replace(data, about={**data.about, "note": note})


def _sources_under(folder: Path, levels: int, notes: list[str]) -> Iterator[OnDisk]:
    """The data sets in a folder and below it. Folders of other MAT files are named in `notes`."""
    mats = mat_files(folder)
    if splits := xlsa17.usual_split_files(folder):
        feature_files = xlsa17.feature_files_for(folder)
        pairs = [OnDisk(features, split=split) for features in feature_files for split in splits]
        yield from pairs or [OnDisk(folder)]
        return
    if imagenet.holds_imagenet(folder):
        yield OnDisk(folder)
        notes = []  # the files further down are its own
    elif demos := [path for path in mats if is_demo_file(path)]:
        yield from map(OnDisk, demos if len(demos) > 1 else [folder])
    elif xlsa17.feature_files(folder):
        if not xlsa17.splits_below(folder):
            yield OnDisk(folder)  # whose fault is that it has no split
    elif mats:
        notes.append(f"Passed over {folder}: no features are in {listing(path.name for path in mats)}.")
    for inner in subfolders(folder) if levels else ():
        yield from _sources_under(inner, levels - 1, notes)


def _is_imagenet(source: OnDisk) -> bool:
    folder = source.path
    return folder.is_dir() and not xlsa17.usual_split_files(folder) and imagenet.holds_imagenet(folder)


def _named_data(source: OnDisk, name: str | None, unseen: str | None) -> Iterator[tuple[str, Data]]:
    """The data at a source with the name that it should have. An ImageNet folder gives two."""
    if not _is_imagenet(source):
        layout = source.layout()
        data = layout.read()
        known = standard.name_for(data) or layout.base_name.lower()
        if known in standard.NAMES:  # the published features keep the plain name
            particulars = [part for part in layout.particulars if f"{part}.mat" != xlsa17.FEATURE_FILE]
            yield name or "-".join([known, *particulars]), data
        else:
            yield name or source.name, data
        return
    stem, files = name or "imagenet", imagenet.find_files(source.path)
    if unseen:
        ending = "2" if Path(unseen).is_file() else unseen
        yield name or f"{stem}-{ending}", imagenet.read_imagenet(files, "imagenet-2", unseen)
        return
    yield f"{stem}-1", imagenet.read_imagenet(files, "imagenet-1")
    if files.has_unseen():
        yield f"{stem}-2", imagenet.read_imagenet(files, "imagenet-2")
