"""A CSV, TSV, text or xlsx file as rows of stripped text, without its empty rows."""

import csv
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import chain, islice
from typing import Any, TextIO

from zslbench.data import limits, names
from zslbench.data.importing.files.headings import is_known
from zslbench.data.importing.files.sniffing import Source
from zslbench.data.importing.files.text import Say, open_text
from zslbench.data.layouts.matfile import diagnosis
from zslbench.errors import ZslbenchError, listing

Line = tuple[int, list[str]]
"""A row's number in the file, and its cells up to the last one that is filled."""

NUMBER = re.compile(r"[-+\u2212]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|nan|-?inf")
_FILE_NAME = re.compile(r"[^,;\t|]+\.[A-Za-z]\w{1,3}")
_SEPARATORS = "\t;,|"  # in order of preference: decimal commas must not pass for separators
_NO_SEPARATOR = "\x1f"
_EXCELS_ROWS = 1 << 20


def read_cells(source: Source, say: Say, *, of_names: bool = False) -> Iterator[Line]:
    """The rows of a text file or a workbook.

    Args:
        source: The file.
        say: Is told how it was understood.
        of_names: Whether it may be a plain list, in which "tench, Tinca tinca" is one name.

    Raises:
        ZslbenchError: If the file is damaged or past a limit.
    """
    for number, cells in _workbook(source) if source.format == "xlsx" else _text(source, say, of_names):
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield number, cells


def first_lines(file: TextIO) -> list[str]:
    """Enough of a file to tell its layout from: 200 lines, or fewer if they are long."""
    head = list(islice(file, 12))
    return head + list(islice(file, 188 if sum(map(len, head)) < 100_000 else 0))


def vector_width(lines: list[str]) -> int:
    """How many numbers follow the name on each line, with spaces between, as in GloVe's files; or else 0."""
    rows = [line.split() for line in lines if line.strip() and not line.startswith("# ")][1:]
    if not rows or all(_PLAIN_NUMBER.fullmatch(cells[0]) for cells in rows):
        return 0
    width = min(_trailing_numbers(cells[1:]) for cells in rows)
    leads = [" ".join(cells[: len(cells) - width]) for cells in rows]
    in_cells = any("\t" in line.strip() for line in lines) and not all(
        line.count(" ") >= width - 1 for line in lines
    )
    return width if width > 1 and not in_cells and not all(lead[-1] in _SEPARATORS for lead in leads) else 0


def _trailing_numbers(cells: list[str]) -> int:
    ending = (count for count, cell in enumerate(reversed(cells)) if not _PLAIN_NUMBER.fullmatch(cell))
    return next(ending, len(cells))


def _text(source: Source, say: Say, of_names: bool) -> Iterator[Line]:
    with open_text(source.path, say) as file:
        head = first_lines(file)
        if declared := re.fullmatch(r'"?sep=(.)"?\s*', head[0] if head else ""):  # Excel's convention
            head[0] = "\n"
        sample = [line for line in head if line.strip() and not line.startswith("# ")]
        if not declared and (split := _splitter_at_spaces(sample, of_names)):
            for number, line in enumerate(chain(head, file), start=1):
                cells = split(line.removeprefix("# "))
                yield number, [f"# {cells[0]}", *cells[1:]] if line.startswith("# ") and cells else cells
        else:
            yield from _separated(
                source, chain(head, file), declared[1] if declared else _separator(sample, of_names)
            )


def _separated(source: Source, lines: Iterable[str], separator: str) -> Iterator[Line]:
    reader, cells = csv.reader(lines, delimiter=separator, skipinitialspace=True), list[str]()
    try:
        for cells in reader:
            yield reader.line_num, cells
    except csv.Error as error:
        raise ZslbenchError(
            f"{source} cannot be read as a table: {error}. Look for an unclosed quote."
        ) from error
    if cells and cells[-1].endswith("\n") and cells[-1].count("\n") > 1:
        raise ZslbenchError(f"{source} has an unclosed quote before '{cells[-1].splitlines()[0][:40]}'.")


def _splitter_at_spaces(lines: list[str], of_names: bool) -> Callable[[str], list[str]] | None:
    """How to cut lines that have only spaces between their cells, as published annotation files do."""
    body = lines[1:] or lines  # the first may be a header
    if all(re.fullmatch(r"[-+.\deE ]*\d[-+.\deE ]*", line.strip()) for line in body):
        return str.split if any(" " in line.strip() for line in body) else None
    if not of_names and (width := vector_width(lines)):
        return lambda line: line.rsplit(None, width)
    pairs = [line.split(None, 1) for line in body]
    keyed = all(len(pair) == 2 and _is_key_and_name(*pair) for pair in pairs)
    if keyed and len({pair[0] for pair in pairs}) == len(pairs) and "\t" not in "".join(body):
        return lambda line: line.split(None, 1)
    return None


def _is_key_and_name(key: str, rest: str) -> bool:
    """Whether a line is like "n01440764 tench, Tinca tinca" or "1.jpg zebra"."""
    is_row = rest[0] in _SEPARATORS or re.search(r"[,;|]\s*[-\d.]+\s*$", rest)
    return (names.is_identifier(key) or bool(_FILE_NAME.fullmatch(key))) and not is_row


def _separator(lines: list[str], of_names: bool) -> str:
    """The one that cuts the most rows into the same number of cells."""
    unquoted = re.sub(r'"[^"]*"', "x", "".join(lines)).splitlines()

    def agreement(separator: str) -> float:
        counts = Counter(line.count(separator) for line in unquoted)
        return max((rows for count, rows in counts.items() if count), default=0) / max(counts.total(), 1)

    def presence(separator: str) -> float:
        return sum(separator in line for line in unquoted) / max(len(unquoted), 1)

    best = max(_SEPARATORS, key=agreement)
    if best == "," and of_names and _commas_are_prose(unquoted):
        return _NO_SEPARATOR
    is_usual = agreement(best) > 0.5 or presence(best) > 0.8 or (agreement(best) and len(unquoted) < 9)
    return best if is_usual else _NO_SEPARATOR


def _commas_are_prose(lines: list[str]) -> bool:
    """Whether each comma is followed by a space, and what they divide is no header, number or file name."""
    rows = [[cell.strip() for cell in line.split(",")] for line in lines if "," in line]
    keyed = all(
        any(names.is_identifier(cell) or _FILE_NAME.fullmatch(cell) for cell in row) for row in rows[1:]
    )
    headed = lines[0].count(",") and any(map(is_known, rows[0]))
    return not (re.search(r",\S|,$", "\n".join(lines), re.MULTILINE) or (keyed and len(rows) > 1) or headed)


def _workbook(source: Source) -> Iterator[Line]:
    import openpyxl  # slow to import

    try:
        with zipfile.ZipFile(source.path) as archive:
            limits.check_archive(str(source.path), archive)
        with (
            source.path.open("rb") as file,
            closing(openpyxl.load_workbook(file, True, data_only=True)) as book,
        ):
            for number, row in enumerate(_sheet(book, source).values, start=1):
                if number > _EXCELS_ROWS:
                    raise ZslbenchError(f"{source} declares more rows than a workbook can have.")
                yield number, ["" if value is None else str(value) for value in row]
    except ZslbenchError:
        raise
    except Exception as error:  # openpyxl passes on whatever its parsers raise
        raise ZslbenchError(f"{source.path} {diagnosis(source.path, 'an xlsx workbook')}") from error


def _sheet(book: Any, source: Source) -> Any:
    """The one named, or the only one with a table of numbers, or else the only one with anything."""
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # the declared size is often wrong
    if source.part:
        sheets = [sheet for sheet in book.worksheets if sheet.title == source.part]
    else:
        heads = {sheet: list(chain(*islice(sheet.values, 50))) for sheet in book.worksheets}
        sheets = [sheet for sheet, head in heads.items() if sum(isinstance(v, int | float) for v in head) > 3]
        sheets = sheets or [sheet for sheet, head in heads.items() if any(head)]
    if len(sheets) != 1:
        raise ZslbenchError(
            f"{source.path} has the sheets {listing(book.sheetnames)}. Name one, as in {source.path}#SHEET"
        )
    return sheets[0]
