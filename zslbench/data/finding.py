"""Turns what the user named into data sets."""

# Dataset is passed here to be tested against, never to be instantiated.
# mypy: disable-error-code="type-abstract"

from pathlib import Path

from zslbench.data.home import Kept, kept_files
from zslbench.data.layouts.on_disk import OnDisk, holds_data
from zslbench.data.splits import NamedSplit
from zslbench.dataset import Dataset
from zslbench.discovery.lookup import checked_subclass, class_in_file, load_target, names_file
from zslbench.discovery.registry import Registry
from zslbench.errors import ZslbenchError, blamed, listing

DatasetSpec = str | Path | Dataset | type[Dataset]


def find_datasets(spec: DatasetSpec, registry: Registry) -> list[Dataset]:
    """Find the data set that the user means, or the members of a sequence. No data is loaded.

    Args:
        spec: A name, a path, FEATURES.mat+SPLIT, any of these with @SPLIT after it, a Python file, or a
            `Dataset` or its class.
        registry: The installed plugins.

    Raises:
        ZslbenchError: If there is no such data set.
    """
    if isinstance(spec, Dataset):
        return [spec]
    if not isinstance(spec, str | Path):
        return [_dataset(checked_subclass(spec, Dataset, str(spec)))]
    text, path = str(spec), Path(spec).expanduser()
    if names_file(text):
        return [_dataset(class_in_file(text, Dataset))]
    offered = {o.entry.name for o in registry.offers if o.kind == "dataset"}
    kept = kept_files() if isinstance(spec, str) else {}
    if holds_data(path):  # files that are there beat a name, which may stand for an older copy
        return [OnDisk(path)]
    if text.casefold() in kept:
        return [Kept(kept[text.casefold()].stem)]
    if spec not in offered:
        source, at, split = text.rpartition("@")
        if path.exists():
            return [OnDisk(path)]
        if at and Path(split).name == split:
            return [NamedSplit(dataset, split) for dataset in find_datasets(source, registry)]
        if pair := OnDisk.paired(text):
            return [pair]
        if isinstance(spec, Path) or path.name != text:
            raise ZslbenchError(f"There is no folder {path}. Give the one that holds att_splits.mat.")
    mine = f"Yours: {listing(file.stem for file in kept.values())}. " if kept else ""
    entry = registry.find("dataset", text, f"{mine}Or give the path of a folder that holds att_splits.mat.")
    if isinstance(entry.target, tuple):
        return [dataset for member in entry.target for dataset in find_datasets(member, registry)]
    return [_dataset(checked_subclass(load_target(entry.target), Dataset, entry.name), entry.name)]


def _dataset(cls: type[Dataset], name: str = "") -> Dataset:
    with blamed(f"Data set '{name or cls.__name__}'"):
        dataset = cls()
        dataset.name = dataset.name or name
    return dataset
