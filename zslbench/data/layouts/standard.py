"""The standard benchmarks: where they are published, and how a copy is recognised."""

from zslbench.dataset import Data

PUBLISHER = "https://datasets.d2.mpi-inf.mpg.de/xian/"
ARCHIVES = {
    "xlsa17": ("xlsa17.zip", ("apy", "awa1", "awa2", "cub", "sun")),
    "flo": ("cvpr18xian.zip", ("flo",)),
}

# Classes, and rows in trainval, test seen and test unseen. No checksum is published to go by.
_SIZES = {
    "apy": (32, 5932, 1483, 7924),
    "awa1": (50, 19832, 4958, 5685),
    "awa2": (50, 23527, 5882, 7913),
    "cub": (200, 7057, 1764, 2967),
    "sun": (717, 10320, 2580, 1440),
    "flo": (102, 5631, 1403, 1155),
}
_SAE_IMAGENET_FILE = "imnet_2_demo_data.mat"
NAMES = (*_SIZES, "imagenet-1", "imagenet-2")


def standard_name(data: Data) -> str | None:
    """The benchmark whose proposed split has these sizes. That says nothing about the features."""
    sizes = len(data.semantics), len(data.trainval), len(data.test_seen), len(data.test_unseen)
    return next((name for name, known in _SIZES.items() if known == sizes), None)


def name_for(data: Data) -> str | None:
    """The standard name that a local copy is given, if it is recognised."""
    if data.about.get("source", "").lower() == _SAE_IMAGENET_FILE:
        return "imagenet-2"
    return standard_name(data)


def how_to_get(name: str) -> str:
    """A sentence on how to come by a standard data set."""
    archive = next((archive for archive, (_, members) in ARCHIVES.items() if name in members), None)
    if archive:
        return f"Run `zslbench data fetch {archive}`, or `zslbench data add PATH` if you have a copy."
    return "Run `zslbench data add PATH` on the folder of its files."
