"""A table as people save it, read as its columns of text and its matrix of numbers."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from zslbench.data.importing.cells import Line, read_cells
from zslbench.data.names import plain
from zslbench.errors import ZslbenchError

CLASS_HEADINGS = (
    "label",
    "labels",
    "class",
    "classes",
    "class name",
    "classname",
    "category",
    "species",
    "target",
    "name",
)
ID_HEADINGS = (
    "",
    "id",
    "row",
    "index",
    "no",
    "unnamed 0",
    "file",
    "filename",
    "file name",
    "path",
    "image",
    "image id",
)
REMARK_HEADINGS = (
    "description",
    "descriptions",
    "text",
    "note",
    "notes",
    "comment",
    "comments",
    "remark",
    "remarks",
    "class id",
)
_TEXT_HEADINGS = {*CLASS_HEADINGS, *ID_HEADINGS, *REMARK_HEADINGS}
_WORDS = {"yes": "1", "true": "1", "no": "0", "false": "0"}
_NUMBER = re.compile(
    r"[-+\u2212]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf)|yes|no|true|false", re.IGNORECASE
)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


@dataclass
class Column:
    heading: str  # in plain form; empty if the table has no header
    cells: list[str]


@dataclass
class Sheet:
    texts: list[Column]
    numbers: NDArray[np.float64]  # (rows, other columns)
    headings: list[str]  # of those columns; none if the table has no header

    def take(self, headings: Sequence[str]) -> list[str] | None:
        """Remove and return the text column with the earliest of these headings."""
        found = [column for heading in headings for column in self.texts if column.heading == heading]
        if not found:
            return None
        self.texts = [column for column in self.texts if column is not found[0]]
        return found[0].cells


def read_sheet(path: Path, *, keyed: bool = False, labelled: bool = False, dtype: type = np.float64) -> Sheet:
    """Titles above the table and empty rows and columns are skipped.

    A `keyed` table is known to have a header, and identifiers in its first column and no other. A
    `labelled` one has a row for each image, so its column of classes may be numbers that repeat.
    """
    lines = _without_comments(read_cells(path))
    sample = _without_titles(list(islice(lines, 100)))
    if not sample:
        raise ZslbenchError(f"{path} holds no table.")
    width = max(len(cells) for _, cells in sample)
    grid = [cells + [""] * (width - len(cells)) for _, cells in sample]
    used = [index for index in range(width) if any(row[index] for row in grid)]
    numeric = [index for index in used if _mostly_numbers([row[index] for row in grid[1:] or grid])]
    header = grid[0] if keyed or _is_header(grid, used, numeric) else []
    if keyed:
        numeric = used[1:]
    elif header:
        keys = [i for i in numeric if header[i] or i == used[0]]
        keys = [i for i in keys if _is_key(plain(header[i]), [row[i] for row in grid[1:]], labelled)]
        numeric = [index for index in numeric if index not in keys]
    texts = {
        index: Column(plain(header[index]) if header else "", []) for index in used if index not in numeric
    }

    numbers, rows = _Numbers(path, header), list[NDArray[np.float64]]()
    leftmost = []
    for number, cells in chain(sample[bool(header) :], lines):
        cells = cells + [""] * (width - len(cells))
        if len(cells) > width or (len(used) < width and any(cells[i] for i in set(range(width)) - set(used))):
            raise ZslbenchError(f"{path}, row {number} has more cells than the rows above it.")
        for index, column in texts.items():
            column.cells.append(re.sub(r"^(\d+)[.,]0*$", r"\1", cells[index]))  # the label 3.0 is 3
        leftmost.append(cells[used[0]])
        rows.append(numbers.row(number, cells, numeric).astype(dtype))
    if not rows:
        raise ZslbenchError(f"{path} has a header but no rows.")
    numbers.check_unambiguous()
    if len(rows) > 2 and _is_total([column.cells[-1] for column in texts.values()], rows):
        rows.pop()
        for cells in (leftmost, *(column.cells for column in texts.values())):
            cells.pop()
    sheet = Sheet(
        list(texts.values()), np.stack(rows), [header[index] for index in numeric] if header else []
    )
    if not keyed and len(used) > 1 and numeric[:1] == used[:1] and _counts_up(leftmost):
        sheet.texts.insert(0, Column("id", leftmost))
        sheet.numbers, sheet.headings = sheet.numbers[:, 1:], sheet.headings[1:]
    return sheet


def _without_comments(lines: Iterator[Line]) -> Iterator[Line]:
    """Drop the lines that start with "# " above the table, but for a header, which numpy writes so."""
    comment: Line = (0, [])
    for number, cells in lines:
        if not cells[0].startswith("# "):
            if len(comment[1]) == len(cells) > 1:
                yield comment
            yield number, cells
            yield from lines
        comment = number, [cells[0][2:], *cells[1:]]


def _is_key(heading: str, cells: list[str], labelled: bool) -> bool:
    """Whether a column of numbers identifies rows or classes. aPY has attributes called Label and Text."""
    filled = [cell for cell in cells if cell]
    whole = all(re.fullmatch(r"-?\d+([.,]0*)?", cell) for cell in filled)
    identifies = len(set(filled)) == len(filled) or (labelled and heading in (*CLASS_HEADINGS, "class id"))
    return heading in _TEXT_HEADINGS and whole and identifies


def _without_titles(lines: list[Line]) -> list[Line]:
    """Drop the leading rows that fill half the usual number of cells at most, and hold no number."""
    filled = [[cell for cell in cells if cell] for _, cells in lines]
    usual = max(Counter(map(len, filled)).items(), key=lambda pair: pair[::-1], default=(0, 0))[0]
    for start, cells in enumerate(filled):
        if 2 * len(cells) > usual or any(map(_NUMBER.fullmatch, cells)):
            return lines[start:]
    return []


def _is_total(words: list[str], rows: list[NDArray[np.float64]]) -> bool:
    """Whether the last row says that it is the sum or the mean of the others, and is."""
    if {"total", "totals", "sum", "mean", "average"}.isdisjoint(map(plain, words)) or not rows[-1].size:
        return False
    total = np.sum(rows[:-1], axis=0, dtype=np.float64)
    return any(np.allclose(rows[-1], total / count, 0.01, 0.01) for count in (1, len(rows) - 1))


def _mostly_numbers(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    return 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in filled) >= len(filled)


def _is_header(grid: list[list[str]], used: list[int], numeric: list[int]) -> bool:
    first, *rest = grid
    over_numbers = [first[index] for index in numeric if first[index]]
    named = [plain(first[index]) for index in used if first[index] and not _NUMBER.fullmatch(first[index])]
    if not _mostly_numbers(over_numbers) or not _TEXT_HEADINGS.isdisjoint(named):
        return True
    # pandas numbers the columns that have no name, but "bat,1,2,3" among whole numbers is a row.
    whole = all(row[index].isdecimal() for row in rest for index in numeric)
    return _counts_up(over_numbers) and not (named and whole)


def _counts_up(cells: list[str]) -> bool:
    return len(cells) > 2 and is_counter(cells)


def is_counter(cells: Sequence[str]) -> bool:
    """Whether they are 0, 1, 2 and so on, or 1, 2, 3."""
    return any(all(cell == str(number) for number, cell in enumerate(cells, first)) for first in (0, 1))


class _Numbers:
    """Reads numbers with decimal points or decimal commas, but not a file that could mean either."""

    def __init__(self, path: Path, header: list[str]) -> None:
        self.path, self.header = path, header
        self.points = self.certain = False
        self.comma = ""  # where the first one is

    def row(self, number: int, cells: list[str], columns: list[int]) -> NDArray[np.float64]:
        own = [cells[index] for index in columns]
        text = "\n".join(own)
        self.points |= "." in text
        if "," in text:
            if not self.certain:
                commas = [index for index in columns if "," in cells[index]]
                self.comma = self.comma or self._place(number, cells, commas[0])
                self.certain = not all(_THOUSANDS.fullmatch(cells[index]) for index in commas)
            own = [cell.replace(",", ".") for cell in own]
        try:
            values = np.array(own, dtype=np.float64)
        except ValueError:
            values = np.array([self._value(cell) for cell in own])
        if len(wrong := np.flatnonzero(~np.isfinite(values))):
            raise ZslbenchError(
                f"{self._place(number, cells, columns[wrong[0]])} where a finite number is needed."
            )
        return values

    def check_unambiguous(self) -> None:
        if self.comma and (self.points or not self.certain):
            raise ZslbenchError(
                f"{self.comma}, whose comma could mark decimals or thousands. Use decimal points throughout."
            )

    @staticmethod
    def _value(cell: str) -> float:
        return (
            float(_WORDS.get(cell.lower(), cell).replace("\u2212", "-"))
            if _NUMBER.fullmatch(cell)
            else np.nan
        )

    def _place(self, number: int, cells: list[str], index: int) -> str:
        column = f"'{self.header[index]}'" if self.header and self.header[index] else index + 1
        return f"{self.path}, row {number}, column {column} " + (
            f"holds '{cells[index]}'" if cells[index] else "is empty"
        )
