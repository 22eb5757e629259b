"""A table as people save it, read as columns of text and columns of numbers."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zslbench.data import limits, names
from zslbench.data.importing.files.cells import NUMBER, Line
from zslbench.data.importing.files.headings import heading_words, is_known
from zslbench.data.importing.files.sniffing import Source
from zslbench.errors import ZslbenchError

_TRUTH = {"yes": "1", "true": "1", "no": "0", "false": "0"}
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_TOTALS = {"total", "totals", "grand total", "sum", "mean", "average"}
_EXACT_IN_FLOAT32 = 1 << 24
_SPARE_COLUMNS = 64  # besides the widest features


@dataclass(eq=False)
class Column:
    """One column of a table or a matrix."""

    number: int  # its place in the file, from 1
    heading: str = ""
    values: NDArray[Any] | None = None  # if it holds numbers
    written: list[str] | None = None  # the cells, if it holds text or may well hold names
    fault: str = ""  # where a column of numbers first has something else

    @property
    def name(self) -> str:
        """What the user calls it: its heading, or else its number."""
        return self.heading or str(self.number)

    @property
    def words(self) -> str:
        """Its heading as plain words."""
        return heading_words(self.heading)

    @cached_property
    def cells(self) -> list[str]:
        """Its cells as text. In a column of whole numbers, 3.0 is 3."""
        if self.written is not None:
            return whole_numbers_tidied(self.written)
        return whole_numbers_tidied([str(value) for value in np.ravel(np.asarray(self.values))])

    @cached_property
    def is_whole(self) -> bool:
        """Whether it holds only whole numbers."""
        if self.values is None:
            return False
        return all(
            (part == np.round(part)).all() for part in (self.values[:64], self.values)
        )  # most fail at once

    @cached_property
    def is_distinct(self) -> bool:
        """Whether no cell is empty or repeats."""
        return "" not in self.cells and len(set(self.cells)) == len(self.cells)


@dataclass
class Sheet:
    """A table's columns, in the file's order and without the empty ones."""

    source: Source
    columns: list[Column]
    numbers: NDArray[Any]  # (rows, columns of numbers); NaN where a cell is none
    has_header: bool

    def matrix(self, columns: Sequence[Column]) -> NDArray[Any]:
        """The numbers in these columns.

        Raises:
            ZslbenchError: If one of their cells is not a finite number.
        """
        places = {
            column: place for place, column in enumerate(c for c in self.columns if c.values is not None)
        }
        for column in columns:
            if column.fault or column not in places:
                where = column.fault or f"{self.source}, column '{column.name}' holds '{max(column.cells)}'"
                raise ZslbenchError(f"{where} where a finite number is needed.")
        chosen = [places[column] for column in columns]
        if chosen and chosen == list(range(chosen[0], chosen[-1] + 1)):
            return self.numbers[:, chosen[0] : chosen[-1] + 1]  # no copy
        return self.numbers[:, chosen]


def read_sheet(
    source: Source,
    lines: Iterable[Line],
    *,
    headed: bool = False,
    known: Collection[str] = (),
    dtype: type = np.float64,
    most_rows: int = limits.MOST_ROWS,
) -> Sheet:
    """Find the table among a file's rows. Titles above it, a row of totals and empty columns are skipped.

    Args:
        source: The file, for messages.
        lines: Its rows.
        headed: Whether the table is known to have a header.
        known: Names that the table may hold. A row that starts with one is no header, even if it is "path".
        dtype: Of the numbers. Large ones, which may be identifiers, stay float64.
        most_rows: The limit of the table's length.

    Raises:
        ZslbenchError: If there is no table, or it is ragged, ambiguous or past a limit.
    """
    lines = _without_comments(iter(lines))
    first = list(islice(lines, 1))
    if first and len(first[0][1]) > limits.MOST_WIDTH + _SPARE_COLUMNS:
        raise ZslbenchError(
            f"{source} has {len(first[0][1]):,} columns, past the limit of {limits.MOST_WIDTH:,}."
        )
    sample = _without_titles(first + list(islice(lines, 99)))
    if not sample:
        raise ZslbenchError(f"{source} holds no table.")
    width = max(len(cells) for _, cells in sample)
    grid = [cells + [""] * (width - len(cells)) for _, cells in sample]
    used = [index for index in range(width) if any(row[index] for row in grid)]
    numeric = [index for index in used if _mostly_numbers([row[index] for row in grid[1:21] or grid])]
    header = grid[0] if headed or _is_header(grid, used, numeric, known) else []
    columns = {index: Column(index + 1, header[index] if header else "") for index in used}
    body = _Body(source, columns, numeric, dtype)
    for number, cells in chain(sample[bool(header) :], lines):
        if not header or cells[0] != header[0] or cells != sample[0][1]:  # joined files repeat their header
            body.add(number, cells)
        if len(body.rows) > most_rows:
            raise ZslbenchError(f"{source} is past the limit of {most_rows:,} rows.")
    numbers = body.finish()
    return Sheet(source, list(columns.values()), numbers, bool(header))


def whole_numbers_tidied(cells: list[str]) -> list[str]:
    """The cells as they are, or, if all are whole numbers, without the .0 and e+00 that programs add."""
    tidy = {}
    for cell in set(cells):
        if not cell or re.fullmatch(r"-?\d+", cell):
            tidy[cell] = cell
        elif (
            re.fullmatch(r"-?\d+([.,]0*|[.,]\d+[eE]\+?\d\d?)", cell)
            and float(cell.replace(",", ".")).is_integer()
        ):
            tidy[cell] = str(int(float(cell.replace(",", "."))))
        else:
            return cells
    return [tidy[cell] for cell in cells]


def is_counter(cells: Sequence[str]) -> bool:
    """Whether they are 0, 1, 2 and so on, or 1, 2, 3."""
    return any(all(cell == str(number) for number, cell in enumerate(cells, first)) for first in (0, 1))


@dataclass
class _Body:
    """Takes a table's rows one by one. Numbers may have decimal points or decimal commas, but not both."""

    source: Source
    columns: dict[int, Column]
    numeric: list[int]
    dtype: type
    rows: list[NDArray[Any]] = field(default_factory=list)
    has_points: bool = False
    first_comma: str = ""  # where it is
    commas_are_decimal: bool = False  # whether one cannot mark thousands

    def __post_init__(self) -> None:
        self.width = max(self.columns) + 1
        self.unused = [index for index in range(self.width) if index not in self.columns]
        edges, numeric = (min(self.columns), max(self.columns)), set(self.numeric)
        self.written: dict[int, list[str]] = {
            index: []
            for index, column in self.columns.items()
            if index not in numeric or index in edges or is_known(column.heading)
        }

    def add(self, number: int, cells: list[str]) -> None:
        cells = cells + [""] * (self.width - len(cells))
        if len(cells) > self.width or any(cells[index] for index in self.unused):
            raise ZslbenchError(f"{self.source}, row {number} has more cells than the rows above it.")
        for index, written in self.written.items():
            written.append(cells[index])
        values = self._numbers(number, cells)
        is_small = np.abs(values).max(initial=0, where=np.isfinite(values)) < _EXACT_IN_FLOAT32
        self.rows.append(values.astype(self.dtype) if is_small else values)

    def finish(self) -> NDArray[Any]:
        """Fill in the columns, and return the numbers."""
        if not self.rows:
            raise ZslbenchError(f"{self.source} has a header but no rows.")
        if self.first_comma and (self.has_points or not self.commas_are_decimal):
            raise ZslbenchError(
                f"{self.first_comma}, whose comma could mark decimals or thousands. Use decimal points throughout."
            )
        numbers = np.stack(self.rows)
        if self._ends_in_totals(numbers):
            numbers = numbers[:-1]
        for index, written in self.written.items():
            self.columns[index].written = written[: len(numbers)]
        finite = np.isfinite(numbers).all(axis=0)
        for place, index in enumerate(self.numeric):
            self.columns[index].values = numbers[:, place]
            if finite[place]:
                self.columns[index].fault = ""  # it was in the totals
        return numbers

    def _numbers(self, number: int, cells: list[str]) -> NDArray[np.float64]:
        chosen = [cells[index] for index in self.numeric]
        text = "\n".join(chosen)
        self.has_points |= "." in text
        if "," in text:
            if not self.commas_are_decimal:
                self._note_commas(number, cells)
            chosen = [cell.replace(",", ".") for cell in chosen]
        try:
            values = (
                np.array(chosen, dtype=np.float64) if "_" not in text else np.array([*map(_value, chosen)])
            )
        except ValueError:
            values = np.array([_value(cell) for cell in chosen])
        for place in np.flatnonzero(~np.isfinite(values)):
            column = self.columns[self.numeric[place]]
            column.fault = column.fault or self._place(number, cells, self.numeric[place])
        return values

    def _note_commas(self, number: int, cells: list[str]) -> None:
        if commas := [
            index for index in self.numeric if "," in cells[index] and NUMBER.fullmatch(cells[index])
        ]:
            self.first_comma = self.first_comma or self._place(number, cells, commas[0])
            self.commas_are_decimal = not all(_THOUSANDS.fullmatch(cells[index]) for index in commas)

    def _ends_in_totals(self, numbers: NDArray[Any]) -> bool:
        """Whether the last row says that it is the sum or the mean of the others, and is."""
        filled = np.isfinite(numbers[-1])
        if len(numbers) < 3 or _TOTALS.isdisjoint(
            heading_words(cells[-1]) for cells in self.written.values()
        ):
            return False
        total = np.sum(numbers[:-1, filled], axis=0, dtype=np.float64)
        matches = (
            np.allclose(numbers[-1, filled], total / count, 0.01, 0.01) for count in (1, len(numbers) - 1)
        )
        return bool(filled.any()) and any(matches)

    def _place(self, number: int, cells: list[str], index: int) -> str:
        heading = self.columns[index].heading
        content = f"holds '{cells[index]}'" if cells[index] else "is empty"
        return f"{self.source}, row {number}, column {repr(heading) if heading else index + 1} {content}"


def _value(cell: str) -> float:
    cell = _TRUTH.get(cell.lower(), cell)
    return float(cell.replace("\u2212", "-")) if NUMBER.fullmatch(cell) else np.nan


def _is_number(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell)) or cell.lower() in _TRUTH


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


def _without_titles(lines: list[Line]) -> list[Line]:
    """Drop the leading rows that fill half the usual number of cells at most, and hold no number."""
    filled = [[cell for cell in cells if cell] for _, cells in lines]
    counts = Counter(map(len, filled))
    usual = max(counts, key=lambda width: (counts[width], width), default=0)
    for start, cells in enumerate(filled):
        is_pandas_header = lines[start][1][0] == "" and len(lines[start][1]) == usual == 2
        if 2 * len(cells) > usual or any(map(NUMBER.fullmatch, cells)) or is_pandas_header:
            return lines[start:]
    return []


def _mostly_numbers(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    return bool(filled) and 2 * sum(map(_is_number, filled)) >= len(filled)


def _is_header(grid: list[list[str]], used: list[int], numeric: list[int], known: Collection[str]) -> bool:
    """Whether the first row is a header. A word such as "path" may head a column or name a class."""
    first, *rest = grid
    if rest and first[used[0]].lower() == "no" and all(row[used[0]].isdecimal() for row in rest):
        return True  # short for "number"
    above_numbers = [first[index] for index in numeric if first[index]]
    if numeric and not _mostly_numbers(above_numbers):
        return True
    named = [index for index in used if first[index] and not _is_number(first[index])]
    if any(first[index] in known or any(row[index] == first[index] for row in rest) for index in named):
        return False
    counts_columns = len(above_numbers) > 2 and is_counter(above_numbers)
    if not counts_columns and any(_is_key_of_a_row([row[index] for row in grid]) for index in used):
        return False
    if named == used[:1] == numeric[:1] and len(above_numbers) > 2 and is_counter(above_numbers[1:]):
        return True  # only the column of keys has a name
    if rest and not first[used[0]] and is_counter([row[used[0]] for row in rest]):  # pandas' index
        return True
    if any(is_known(first[index]) for index in named):
        # Numbers head columns as positions or wavelengths, which rise.
        values = [_value(cell.replace(",", ".")) for cell in above_numbers]
        return all(before < after for before, after in pairwise(values))
    # pandas numbers the columns that have no name, but "bat,1,2,3" among whole numbers is a row.
    whole = all(row[index].isdecimal() for row in rest for index in numeric)
    return counts_columns and not (named and whole)


def _is_key_of_a_row(cells: list[str]) -> bool:
    """Whether a column's top cell numbers or identifies a row, as those below it do."""
    are_codes = all(names.is_identifier(cell) and not _is_number(cell) for cell in cells)
    return (len(cells) > 1 and are_codes) or (len(cells) > 2 and is_counter(cells))
