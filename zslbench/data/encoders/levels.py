"""Tells which level of a folder names the classes, and which names a split."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from zslbench.data import names
from zslbench.errors import ZslbenchError, listing

Parts = tuple[str, ...]  # the folders between the given one and a file

_SPLITS = {
    "train": ("train", "training", "trainval", "trainset"),
    "val": ("val", "valid", "validation", "validate", "dev", "eval", "evaluation", "valset"),
    "test": ("test", "testing", "testset"),
}
_SPLIT_OF = {word: split for split, words in _SPLITS.items() for word in words}
_CLASS_GROUPS = {"seen", "unseen", "base", "novel"}


@dataclass
class Labelled:
    """Files with a class each."""

    paths: list[Path]
    labels: list[str]
    test: list[bool] | None = None  # whether each is a test file, if they come with a split
    about: dict[str, str] = field(default_factory=dict)  # how that was worked out, and what was left out


def label_by_folders(
    folder: Path,
    files: Sequence[Path],
    class_level: int | None = None,
    known: Callable[[], Sequence[str]] = tuple,
    fewest: int = 1,
) -> Labelled:
    """Take each file's class, and its side of the split, from the folders that it is in.

    Args:
        folder: The folder that the user gave.
        files: The files under it.
        class_level: The level that names the classes, 1 being the subfolders. None works it out.
        known: Gives the names in the user's class table. It is called only to settle a doubt.
        fewest: How many classes there must be.

    Raises:
        ZslbenchError: If there are too few classes, or two levels could name them.
    """
    parts = [path.relative_to(folder).parts[:-1] for path in files]
    tree = _Tree(folder, set(parts) - {()})
    chosen = None if class_level is None else class_level - 1
    split_level = tree.split_level(other_than=chosen)
    if chosen is None:
        chosen = tree.class_level(split_level, known, fewest)
    # Under SUN's and Places' initials, apartment/indoor and apartment/outdoor are two classes.
    end = None if class_level is None and tree.is_initials(chosen - 1) else chosen + 1

    def is_placed(place: Parts) -> bool:
        in_a_split = split_level is None or (len(place) > split_level and split_of(place[split_level]))
        return len(place) > chosen and bool(in_a_split)

    kept = [row for row, place in enumerate(parts) if is_placed(place)]
    found = Labelled([files[row] for row in kept], ["/".join(parts[row][chosen:end]) for row in kept])
    if len(set(found.labels)) < fewest:
        raise tree.too_few_classes(fewest)
    found.about["folders"] = tree.roles(chosen, end, split_level)
    if others := [
        path.relative_to(folder) for path, place in zip(files, parts, strict=True) if not is_placed(place)
    ]:
        found.about["in no class or split, left out"] = counted(others)
    if split_level is not None:
        _take_split(found, [parts[row][split_level] for row in kept])
    return found


def add_folder_split(folder: Path, found: Labelled) -> None:
    """Give files that are labelled already the split that their folders name, if they all do."""
    parts = [path.relative_to(folder).parts[:-1] for path in found.paths]
    level = _Tree(folder, set(parts)).split_level()
    if level is not None and all(len(place) > level and split_of(place[level]) for place in parts):
        _take_split(found, [place[level] for place in parts])


def split_of(name: str) -> str | None:
    """The split that a folder's name mentions, as Training, seg_test and val2017 do."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    return next((_SPLIT_OF[word.lower()] for word in words if word.lower() in _SPLIT_OF), None)


def counted(files: Sequence[object]) -> str:
    """Name a few files and count the rest."""
    return listing(files, most=3)


def _take_split(found: Labelled, folders: list[str]) -> None:
    """Test on the test folders, or else on the validation ones, and train on the rest."""
    splits = {name: split_of(name) for name in sorted(set(folders))}
    if len(set(splits.values())) < 2:
        return
    tested = "test" if "test" in splits.values() else "val"
    found.test = [splits[name] == tested for name in folders]
    found.about["training folders"] = listing(name for name, split in splits.items() if split != tested)
    found.about["test folders"] = listing(name for name, split in splits.items() if split == tested)


class _Tree:
    """The folders that hold files, under the one that the user gave. Levels count from 0 here."""

    def __init__(self, folder: Path, places: Collection[Parts]) -> None:
        self.folder, self.places = folder, places
        self.depth = max(map(len, places), default=0)

    def names_at(self, level: int) -> list[str]:
        return sorted({place[level] for place in self.places if len(place) > level})

    def split_level(self, other_than: int | None = None) -> int | None:
        """A word is not enough, since a train is a class too: most names must be splits, and of two kinds."""
        for level in range(self.depth):
            if level == other_than or (level and self._mostly_hold_files(level - 1)):
                continue
            found = self.names_at(level)
            splits = [split for name in found if (split := split_of(name))]
            is_only_one = len(found) == 1 and found[0].lower() in _SPLIT_OF and level + 1 < self.depth
            if is_only_one or (len(set(splits)) > 1 and 2 * len(splits) >= len(found)):
                return level
        return None

    def class_level(self, split_level: int | None, known: Callable[[], Sequence[str]], fewest: int) -> int:
        """The first level that tells files apart, and is neither a split nor an index of initials."""
        levels = [
            level
            for level in range(self.depth)
            if not (self._repeats(level, split_level) or self.is_initials(level))
        ]
        if not levels:
            raise self.too_few_classes(fewest, split_level)
        # One folder around everything is no class, unless one class is enough.
        first = next((level for level in levels if len(self.names_at(level)) > 1), levels[-1])
        rivals = [level for level in levels if level > first and self._could_be_classes(first, level)]
        if fewest == 1 and first > levels[0]:
            first, rivals = levels[0], [first] if len(self.names_at(first)) > 1 else []
            if self._mostly_hold_files(first):
                return first
        if not rivals:
            return first
        listed = known()
        fitting = [
            level for level in (first, rivals[0]) if None not in names.find(self.names_at(level), listed)
        ]
        if len(fitting) == 1:
            return fitting[0]
        options = [f"{level + 1} for {counted(self.names_at(level))}" for level in (first, rivals[0])]
        raise ZslbenchError(
            f"Two levels of {self.folder} could name the classes. Give --class-level {options[0]}, "
            f"or --class-level {options[1]}."
        )

    def is_initials(self, level: int) -> bool:
        """Whether this level's folders are single letters, with which the names inside them begin."""
        inside = {place[level : level + 2] for place in self.places if len(place) > level + 1}
        if level < 0 or not inside or self._mostly_hold_files(level):
            return False
        # The letter A may itself be a class, with A_1 and A_2 inside.
        begin = all(
            len(letter) == 1 and name.casefold().startswith(letter.casefold()) for letter, name in inside
        )
        return begin and 2 * sum(name[:2].isalpha() for _, name in inside) > len(inside)

    def roles(self, class_level: int, end: int | None, split_level: int | None) -> str:
        """Say what each level was taken for."""
        said = []
        for level in range(self.depth):
            if level == split_level:
                role = "is the split"
            elif level == class_level:
                role = "names the classes"
            elif level > class_level and end is None:
                role = "is part of their names"
            else:
                role = "is ignored"
            said.append(f"level {level + 1} ({counted(self.names_at(level))}) {role}")
        return "; ".join(said)

    def too_few_classes(self, fewest: int, split_level: int | None = None) -> ZslbenchError:
        cause = (
            "" if split_level is None else f" {counted(self.names_at(split_level))} are splits, not classes."
        )
        enough = ", and two classes or more" if fewest > 1 else ""
        return ZslbenchError(
            f"{self.folder} must have a subfolder of images for each class{enough}.{cause} "
            "For images that are not sorted so, give --labels a table of each file and its class."
        )

    def _repeats(self, level: int, split_level: int | None) -> bool:
        """Whether a level only repeats the split's name, as unpacking test.zip into test/ does."""
        if split_level is None or level < split_level:
            return False
        return all(place[level] == place[split_level] for place in self.places if len(place) > level)

    def _mostly_hold_files(self, level: int) -> bool:
        folders = {place[: level + 1] for place in self.places if len(place) > level}
        return 2 * sum(folder in self.places for folder in folders) >= len(folders)

    def _could_be_classes(self, upper: int, lower: int) -> bool:
        """Whether `upper` may be splits or domains of some other name, over the classes at `lower`.

        The sign is that the same names come again in each: day/cat and night/cat, but also cat/day and dog/day.
        """
        if self._mostly_hold_files(upper) or len(self.names_at(lower)) < 2 or lower == self.split_level():
            return False
        parents = defaultdict(set)
        for place in self.places:
            if len(place) > lower:
                parents[place[lower]].add(place[upper])
        repeats = Counter(len(found) > 1 for found in parents.values())
        above = self.names_at(upper)
        suspects = [name for name in above if split_of(name) or name.lower() in _CLASS_GROUPS]
        return repeats[True] >= repeats[False] or 2 * len(suspects) >= len(above)
