"""Data sets kept by name in the data folder."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from zslbench.data.layouts import imagenet, standard
from zslbench.data.layouts.on_disk import OnDisk, holds_data
from zslbench.data.storage import read_store, store_facts, write_store
from zslbench.dataset import Data, Dataset
from zslbench.discovery.registry import Registry
from zslbench.errors import ZslbenchError, blamed, listing
from zslbench.support.config import data_folder
from zslbench.support.files import locked


def kept_files() -> dict[str, Path]:
    """By name in lower case."""
    return {path.stem.casefold(): path for path in sorted(data_folder().glob("[!.]*.h5"))}


class Kept(Dataset):
    def __init__(self, name: str = "") -> None:
        self.name = name

    def load(self) -> Data:
        if path := kept_files().get(self.name.casefold()):
            return read_store(path)
        raise ZslbenchError(f"it is not in {data_folder()} yet. {standard.how_to_get(self.name)}")


def check_name(name: str) -> None:
    if not re.fullmatch(r"\w[\w .+()-]{0,79}", name) or name.endswith((".py", " ")):
        raise ZslbenchError(f"'{name}' cannot name a data set. Give a --name of letters, digits, - and _.")
    offered = {offer.entry.name.casefold() for offer in Registry.discover().offers if offer.kind == "dataset"}
    if name.casefold() in offered.difference(standard.NAMES):
        raise ZslbenchError(f"'{name}' is the name of an installed data set. Give another --name.")


def keep(name: str, data: Data, overwrite: bool = False) -> str:
    """Store under a name, which never silently comes to mean other data."""
    check_name(name)
    known = name.casefold()
    if known in standard.NAMES and "published" not in data.about:
        same = known.startswith("imagenet") or standard.standard_name(data) == known
        what = "was added from a local copy" if same else f"does not have the standard {known} split's sizes"
        note = f"this {what}, and may not hold the published features. It is ranked only with identical data."
        data = replace(data, about={**data.about, "note": f"{data.about.get('note', '')} {note}".strip()})
    try:
        with locked(data_folder() / known):  # or two commands could both find the name free
            path = kept_files().get(known, data_folder() / f"{name}.h5")
            present = store_facts(path)["digest"] if path.exists() and not overwrite else None
            write_store(path, data, keep=present)
    except OSError as error:
        raise ZslbenchError(
            f"Cannot store '{name}' in {data_folder()}: {error.strerror or error}. "
            "Mend that, or set ZSLBENCH_DATA to another folder."
        ) from error
    return path.stem


def found_under(path: Path, name: str | None = None) -> Iterator[tuple[str, Data]]:
    """Each data set at `path`, or up to three folders below it, with the name that it should have."""
    if not path.exists():
        raise ZslbenchError(f"There is no {path}.")
    depths = ([path], *(sorted(path.glob("/".join(["[!._]*"] * depth))) for depth in (1, 2, 3)))
    places = next((found for level in depths if (found := [p for p in level if _is_place(p, path)])), [path])
    if name and len(places) > 1:
        raise ZslbenchError(f"--name needs one data set, but {path} holds {listing(p.name for p in places)}.")
    for place in places:
        source = OnDisk(place)
        with blamed(f"Data set '{source.name}'"):
            if not source.is_imagenet():
                data = source.read()
                own = source.name.lower() if source.name.lower() in standard.NAMES else source.name
                yield name or standard.standard_name(data) or own, data
                continue
            for variant in imagenet.VARIANTS[: max(1, len(source.mats) - 1)]:
                yield variant.replace("imagenet", name or "imagenet"), OnDisk(place, variant).read()


def _is_place(candidate: Path, given: Path) -> bool:
    return (candidate == given or candidate.is_dir()) and holds_data(candidate)
