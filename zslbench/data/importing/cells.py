"""A CSV, TSV, text or xlsx file as rows of stripped text, without its empty rows."""

import csv
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import Any

from zslbench.data import limits
from zslbench.data.layouts.matfile import diagnosis
from zslbench.errors import ZslbenchError, listing

Line = tuple[int, list[str]]
"""A row's number in the file, and its cells up to the last one that is filled."""

_SEPARATORS = "\t;,|"  # in order of preference: decimal commas must not pass for separators
_EXCELS_ROWS = 1 << 20


def read_cells(path: Path) -> Iterator[Line]:
    """A workbook's sheet can be named as FILE.xlsx#SHEET."""
    sheet = ""
    if named := re.fullmatch(r"(.*\.xlsx)#(.+)", str(path), re.IGNORECASE):
        path, sheet = Path(named[1]), named[2]
    if not path.is_file():
        raise ZslbenchError(f"There is no file {path}.")
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise ZslbenchError(f"{path} is in a format that is not read. Save it as xlsx or CSV.")
    for number, cells in _workbook(path, sheet) if path.suffix.lower() in (".xlsx", ".xlsm") else _text(path):
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield number, cells


def _text(path: Path) -> Iterator[Line]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            head = list(islice(file, 200))
            if declared := re.fullmatch(r'"?sep=(.)"?\s*', head[0] if head else ""):  # Excel's convention
                head[0] = "\n"
            separator = declared[1] if declared else _separator([line for line in head if line.strip()])
            if separator == " ":
                yield from enumerate((line.split() for line in chain(head, file)), start=1)
                return
            reader = csv.reader(chain(head, file), delimiter=separator, skipinitialspace=True)
            yield from ((reader.line_num, cells) for cells in reader)
    except UnicodeDecodeError as error:
        raise ZslbenchError(f"{path} is not UTF-8 text. Save it as CSV UTF-8, or as xlsx.") from error
    except csv.Error as error:
        raise ZslbenchError(
            f"{path} cannot be read as a table: {error}. Look for an unclosed quote."
        ) from error


def _separator(lines: list[str]) -> str:
    """The one that cuts the most rows into the same number of cells."""

    def agreement(separator: str) -> float:
        widths = Counter(map(len, csv.reader(lines, delimiter=separator, skipinitialspace=True)))
        return max((count for width, count in widths.items() if width > 1), default=0) / max(
            widths.total(), 1
        )

    best = max(_SEPARATORS, key=agreement)
    if agreement(best) > 0.5 or (agreement(best) and len(lines) < 9):
        return best
    # Published annotation files are numbers, or a number and a name, between spaces.
    spaced = all(re.fullmatch(r"\s*(\d+ +\S+|[-+.\de ]+)\s*", line) for line in lines)
    return " " if spaced else "\x1f"


def _workbook(path: Path, name: str) -> Iterator[Line]:
    import openpyxl  # slow to import

    try:
        with zipfile.ZipFile(path) as archive:
            limits.check_archive(str(path), archive)
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            for number, row in enumerate(_sheet(book, path, name).values, start=1):
                if number > _EXCELS_ROWS:
                    raise ZslbenchError(f"{path} declares more rows than a workbook can have.")
                yield number, ["" if value is None else str(value) for value in row]
    except ZslbenchError:
        raise
    except Exception as error:  # openpyxl passes on whatever its parsers raise
        raise ZslbenchError(f"{path} {diagnosis(path, 'an xlsx workbook')}") from error


def _sheet(book: Any, path: Path, name: str) -> Any:
    """The one named, or the only one with a table of numbers, or else the only one with anything."""
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # the declared size is often wrong
    if name:
        sheets = [sheet for sheet in book.worksheets if sheet.title == name]
    else:
        heads = {sheet: list(chain(*islice(sheet.values, 50))) for sheet in book.worksheets}
        sheets = [sheet for sheet, head in heads.items() if sum(isinstance(v, int | float) for v in head) > 3]
        sheets = sheets or [sheet for sheet, head in heads.items() if any(head)]
    if len(sheets) != 1:
        raise ZslbenchError(f"{path} has the sheets {listing(book.sheetnames)}. Name one, as in {path}#SHEET")
    return sheets[0]
