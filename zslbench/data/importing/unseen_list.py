"""The unseen classes that a user lists, told from headings and separators by the classes that there are."""

import difflib
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from zslbench.data import names
from zslbench.data.importing.class_lists import MOST_TITLES, are_numbers, as_number
from zslbench.data.importing.files.bundle import Bundle
from zslbench.data.importing.files.headings import CLASS_HEADINGS, heading_words, is_known
from zslbench.data.importing.files.reading import as_text, open_file
from zslbench.data.importing.files.sheet import is_counter, whole_numbers_tidied
from zslbench.data.importing.files.sniffing import without_part
from zslbench.data.importing.roles import Roles
from zslbench.errors import ZslbenchError, listing

_UNSEEN_KEYS = ("unseen", "unseen classes", "unseenclasses", "test classes", "testclasses")
_TITLE_WORDS = {"unseen", "class", "classes", "label", "labels", "name", "names", "list", "categories"}
_MOST_COMMAS = 12  # in one name


def read_unseen(given: str, known: Sequence[str], numbers: Mapping[str, str], roles: Roles) -> list[str]:
    """Find the classes that --unseen lists.

    Args:
        given: Names or label numbers with commas between them, or a file that lists them in any way.
        known: The classes' names. They tell a class from a heading, and a comma in a name from one between two.
        numbers: The class that each label number stands for, if the labels are numbers.
        roles: Is told how the file was understood.

    Returns:
        The classes, as `known` spells them.

    Raises:
        ZslbenchError: If an entry is no class, or could be either of two.
    """
    forms = {names.plain(name) for name in known}
    if os.path.isfile(without_part(Path(given[:4000].replace("\0", "")))[0]):  # noqa: PTH113 (must not raise)
        entries = _unseen_in_file(Path(given), forms, roles)
    elif (
        re.search(r"^[^,]*\.(txt|csv|tsv|json|npy|npz|mat|xlsx)$", given) and names.plain(given) not in forms
    ):
        raise ZslbenchError(f"There is no file {given}.")
    else:
        entries = _entries([given], forms)
    if not entries:
        raise ZslbenchError("--unseen names no class.")
    entries = whole_numbers_tidied(entries)
    if are_numbers(entries) and all(as_number(entry) in numbers for entry in entries):
        numbered = [numbers[as_number(entry)] for entry in entries]
        if set(entries) <= set(known) and set(entries) != set(numbered):
            raise ZslbenchError(
                f"--unseen {listing(entries)} could be the classes' names or their label numbers."
            )
        entries = numbered
    where = "the data set's classes" + (" or its label numbers" if numbers else "")
    return [known[index] for index in names.join(entries, known, where)]


def _unseen_in_file(path: Path, forms: set[str], roles: Roles) -> list[str]:
    file = open_file(path, roles.say, of_names=True)
    if isinstance(file, Bundle):
        key = file.choose("unseen classes", _UNSEEN_KEYS, lambda entry: entry.is_list)
        listed = file.read(key)
        if listed.dtype.kind == "b" or listed.squeeze().ndim > 1:
            raise ZslbenchError(f"{file.place(key)} must be a list of class names or label numbers.")
        return as_text(listed)
    lines = [(number, cells) for number, cells in file.lines if not cells[0].startswith("# ")]
    rows = [(number, _entries(cells, forms)) for number, cells in lines]
    start = _rows_above_the_list(rows, forms, file.headed)
    header, body = lines[start - 1][1] if start else [], [cells for _, cells in lines[start:]]
    if start:
        roles.say(f"{file.source.path.name}: '{', '.join(filter(None, header))}' was taken for a heading.")
    return [entry for cells in _class_cells(header, body, forms, path) for entry in _entries(cells, forms)]


def _rows_above_the_list(rows: list[tuple[int, list[str]]], forms: set[str], headed: bool) -> int:
    """The titles and the header. They hold nothing that is, or is nearly, a class."""
    start = 0
    for index, (number, entries) in enumerate(rows[: min(MOST_TITLES, len(rows) - 1)]):
        is_pandas = index == 0 and entries == ["0"] and not are_numbers(rows[1][1]) and "0" not in forms
        words = {word for entry in entries for word in heading_words(entry).split()}
        is_heading = (
            any(map(is_known, entries)) or not _TITLE_WORDS.isdisjoint(words) or (headed and not index)
        )
        if not is_pandas and any(names.plain(entry) in forms or are_numbers([entry]) for entry in entries):
            break
        if not is_heading and any(difflib.get_close_matches(names.plain(e), forms, 1, 0.8) for e in entries):
            break
        if is_pandas or is_heading or rows[index + 1][0] > number + 1 or ",".join(entries).endswith(":"):
            start = index + 1
    return start


def _class_cells(header: list[str], body: list[list[str]], forms: set[str], path: Path) -> list[list[str]]:
    """The rows without their numbering and remarks. Where no header says otherwise, every name counts."""
    words = [heading_words(heading) for heading in header]
    headed = [words.index(word) for word in (*_UNSEEN_KEYS, *CLASS_HEADINGS) if word in words]
    worded = [
        index
        for index in headed
        if not are_numbers([cell for row in body for cell in row[index : index + 1]])
    ]
    if len(header) > 1 and headed:
        index = (worded or headed)[0]
        others = {cell.lower() for row in body for cell in row[:index] + row[index + 1 :]}
        is_flagged = (
            {"seen", "unseen"} <= others or {"train", "test"} <= others or {"seen", "unseen"} & set(words)
        )
        if is_flagged and words[index] not in _UNSEEN_KEYS:
            raise ZslbenchError(f"{path} lists seen classes too. Keep only the unseen ones in it.")
        return [row[index : index + 1] for row in body]
    rows = [[cell for cell in row if cell] for row in body]
    if len(rows) > 1 and all(len(row) == 2 for row in rows):
        firsts, seconds = zip(*rows, strict=True)
        if are_numbers(firsts) and (header[:1] == [""] or not are_numbers(seconds)):
            return [row[1:] for row in rows]
        if are_numbers(firsts) and is_counter(firsts):
            raise ZslbenchError(
                f"{path}: its first column could count the rows or list classes. Give one column."
            )
        listed = Counter(names.plain(cell) in forms for cell in seconds)
        if not listed[True] and (are_numbers(seconds) or all(map(names.is_identifier, firsts))):
            return [row[:1] for row in rows]
    return rows


def _entries(cells: Sequence[str], forms: set[str]) -> list[str]:
    """The classes in a row. Separators divide them, unless a class has one in its name."""
    pieces = [piece.strip() for cell in cells for piece in _pieces(cell, forms) if piece.strip()]
    entries = []
    while pieces:
        lengths = range(min(len(pieces), _MOST_COMMAS), 1, -1)
        length = next((n for n in lengths if names.plain(", ".join(pieces[:n])) in forms), 1)
        entries.append(", ".join(pieces[:length]))
        del pieces[:length]
    return entries


def _pieces(cell: str, forms: set[str]) -> list[str]:
    if names.plain(cell) in forms:
        return [cell]
    pieces: list[str] = []
    for piece in re.split(r"[,;|\t\n]", cell):
        if names.plain(piece) not in forms:
            piece = re.sub(r"^\s*([-*\u2022]|\d+[.)])\s+", "", piece).strip(
                " []'\""
            )  # a bullet, or a printed list
        words = piece.split()
        are_all = all(names.plain(word) in forms for word in words) or are_numbers(words)
        pieces += words if are_all and names.plain(piece) not in forms else [piece]
    return pieces
