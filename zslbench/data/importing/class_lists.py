"""Lists of the class names that labels stand for."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from zslbench.data import limits, names
from zslbench.data.importing.files.bundle import Bundle
from zslbench.data.importing.files.headings import CLASS_HEADINGS, is_known
from zslbench.data.importing.files.reading import Table, as_text, open_file
from zslbench.data.importing.files.sheet import is_counter, whole_numbers_tidied
from zslbench.data.importing.roles import Casting, Roles
from zslbench.errors import ZslbenchError, listing

NAME_KEYS = (
    "class names",
    "allclasses names",
    "classnames",
    "classes",
    "label names",
    "target names",
    "names",
)
MOST_TITLES = 4  # lines above a list


@dataclass
class NameList:
    """Class names in the order of the labels, or each with the number or identifier that labels use for it."""

    path: Path
    names: list[str]
    keys: list[str] | None = None
    titles: int = 0  # how many of the first names look like a title or a heading instead
    is_typed: bool = False  # whether it is text, which can have a heading that is not recognised
    usual_first: int | None = None  # what its format counts from, should the labels leave that open

    def by_label(self, labels: Collection[str], confirmed: bool = False) -> dict[str, str]:
        """Each name, in order, by the label that stands for it.

        Args:
            labels: The different labels in the data.
            confirmed: Whether the names will be checked against a class table.

        Raises:
            ZslbenchError: If the labels do not fit the list, or fit it in two ways.
        """
        if self.keys is not None and (are_numbers(self.keys) or not are_numbers(labels)):
            keyed = dict(zip(map(as_number, self.keys), self.names, strict=True))
            if missing := sorted({as_number(label) for label in labels} - keyed.keys()):
                raise ZslbenchError(f"The labels {listing(missing)} have no name in {self.path}.")
            return {key: keyed[key] for key in sorted(keyed, key=int)} if are_numbers(keyed) else keyed
        numbers = sorted(set(map(int, labels)))
        spare = len(self.names) - (numbers[-1] - min(numbers[0], 1) + 1)
        listed = self.names[spare if 0 <= spare <= self.titles else self.titles :]
        first = first_number(numbers, len(listed), f"names of {self.path}", self.usual_first)
        if self.is_typed and not confirmed and self.titles < spare <= MOST_TITLES:
            raise ZslbenchError(
                f"{self.path} has {spare} more line(s) than the labels need. Remove '{listed[0]}' if it is a "
                "heading; if some classes have no images, put each one's number before it."
            )
        return {str(number): name for number, name in enumerate(listed, first)}

    def is_keyed_by(self, labels: Collection[str]) -> bool:
        """Whether labels are numbers or identifiers that stand for the names, and not the names themselves."""
        return are_numbers(labels) or (self.keys is not None and not set(labels).isdisjoint(self.keys))

    def without_titles(self, count: int) -> list[str]:
        """The names, less as many titles as make them `count`."""
        spare = len(self.names) - count
        return self.names[spare if 0 <= spare <= self.titles else 0 :]


def are_numbers(labels: Collection[str]) -> bool:
    """Whether all labels are whole numbers."""
    return bool(labels) and all(re.fullmatch(r"-?\d{1,18}", label) for label in labels)


def as_number(label: str) -> str:
    """A label without the zeros that pad it, if it is a number."""
    return str(int(label)) if are_numbers([label]) else label


def first_number(numbers: Sequence[int], count: int, what: str, usual: int | None = None) -> int:
    """Whether labels number `count` things from 0 or from 1. If both could be, the `usual` one.

    Raises:
        ZslbenchError: If that leaves both or neither.
    """
    fitting = [first for first in (0, 1) if first <= min(numbers) and max(numbers) < first + count]
    if usual is not None and usual in fitting:
        return usual
    if len(fitting) != 1:
        span = f"({min(numbers)} to {max(numbers)})"
        problem = "could count from 0 or from 1 in" if fitting else "do not all number"
        raise ZslbenchError(
            f"The labels {span} {problem} the {count} {what}. Put each one's number before it."
        )
    return fitting[0]


def read_names(path: Path, roles: Roles) -> NameList:
    """Read class names from an array, a list, or a table that numbers them.

    Raises:
        ZslbenchError: If the file has no names, or two for one number.
    """
    file = open_file(path, roles.say, of_names=True)
    if isinstance(file, Bundle):
        return _names_in_arrays(file, path)
    if (entries := file.as_list()) is None:
        return _names_in_table(file, path, roles)
    listed = whole_numbers_tidied([entry for _, entry in entries])
    if len(listed) == 1:
        listed = [name.strip() for name in listed[0].split(",")]
    titles = _titles(entries)
    return _numbered(path, listed[titles:]) or NameList(path, listed, titles=titles, is_typed=not file.headed)


def _names_in_arrays(bundle: Bundle, path: Path) -> NameList:
    keys = list(bundle.entries)
    if len(keys) > 1 and are_numbers(keys) and all(entry.is_text for entry in bundle.entries.values()):
        return NameList(path, [as_text(bundle.read(key))[-1] for key in keys], keys)  # {"0": [id, name], ...}
    key = bundle.choose("class names", NAME_KEYS, lambda entry: entry.is_text)
    if not bundle.entries[key].is_list or max(bundle.entries[key].shape) > limits.MOST_CLASSES:
        raise ZslbenchError(
            f"{bundle.place(key)} must be a list of names, up to the limit of {limits.MOST_CLASSES:,}, "
            f"but has the shape {bundle.entries[key].shape}."
        )
    return NameList(path, as_text(bundle.read(key)))


def _names_in_table(file: Table, path: Path, roles: Roles) -> NameList:
    sheet = file.sheet(most_rows=limits.MOST_CLASSES)
    casting = Casting(file.source, sheet.columns, roles)
    casting.ignore_remarks()
    coded = [column for column in casting.open() if all(map(names.is_identifier, column.cells))]
    worded = [column for column in casting.open_texts() if column not in coded]
    headed = [column for column in casting.headed(CLASS_HEADINGS) if column in worded]
    if not (name := casting.one("label", headed or worded or casting.open_texts() or coded[1:])):
        raise ZslbenchError(f"{path} has no column of class names. Name it with --column NAME=label")
    keys = [
        column for column in casting.open() if column.is_whole or (column in coded and column.values is None)
    ]
    is_index = sheet.has_header and keys and not keys[0].heading and is_counter(keys[0].cells)  # pandas'
    keys = keys[1:] if is_index else keys
    likely = [column for column in keys if is_known(column.heading) or not sheet.has_header]
    key = casting.one("id", likely or [column for column in keys if column.is_distinct])
    if key and not key.is_distinct:
        casting.refuse(key, "must hold a different number or identifier for each class", ("ignore",))
    casting.give("ignore", casting.open())
    casting.report({"label": "class names", "id": "their labels"})
    return NameList(path, name.cells, key.cells if key else None, is_typed=not sheet.has_header)


def _numbered(path: Path, entries: Sequence[str]) -> NameList | None:
    """A list like "3: zebra" or "zebra 3", if its numbers count its different names in some order."""
    for pattern in (r"(?P<key>\d+)[:=)]?\s+(?P<name>.+)", r"(?P<name>.+?)[\s:=]+(?P<key>\d+)"):
        found = [match for entry in entries if (match := re.fullmatch(pattern, entry))]
        listed, keys = [match["name"] for match in found], [as_number(match["key"]) for match in found]
        if 1 < len(entries) == len(found) < 2 * len(set(listed)) - 1 and is_counter(sorted(keys, key=int)):
            return NameList(path, listed, keys)
    return None


def _titles(entries: Sequence[tuple[int, str]]) -> int:
    """How many of a list's first lines look like a title: by their words, or by the empty row after them."""
    count = 0
    for index, (number, entry) in enumerate(entries[: min(MOST_TITLES, len(entries) - 1)]):
        rest = [row for row, _ in entries[index + 1 :]]
        is_set_apart = rest[0] > number + 1 and len(rest) > 1 and rest[-1] - rest[0] < 1.5 * (len(rest) - 1)
        is_heading = is_known(entry) or entry.startswith("# ") or entry.endswith(":")
        is_pandas = index == 0 and entry == "0" and not entries[1][1].isdecimal()
        if is_set_apart or is_pandas or (is_heading and count == index):
            count = index + 1
    return count
