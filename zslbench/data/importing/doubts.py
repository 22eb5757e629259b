"""Tells columns of numbers that may be bookkeeping from data. A doubtful one is refused, never guessed at."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from zslbench.data.importing.files.sheet import Column, is_counter
from zslbench.data.importing.roles import Casting, codes_alike, stem

_SPLIT_WORDS = {"seen", "unseen", "novel", "train", "test", "split", "fold"}
_TALLY_WORDS = {"id", "idx", "label", "class", "images", "imgs", "photos", "samples", "examples", "instances"}
_TALLY_HEADINGS = {"count", "n", "total", "index", "no", "nr", "number", "support", "frequency"}
_EDGE = 3  # columns at either end of a matrix, where people append things


def check_features(casting: Casting, labels: Sequence[str], width: int) -> None:
    """Refuse a column of features that looks like an identifier, the label, or other bookkeeping.

    Args:
        casting: The table's roles. Of a large matrix it may hold only the outer columns and the middle one.
        labels: Each row's label.
        width: How many features there are.

    Raises:
        ZslbenchError: Naming the column, and the option that settles it.
    """
    columns = casting.having("data")
    typical = columns[len(columns) // 2]
    measured = 2 * sum(not column.is_whole for column in columns) > len(columns)
    outer = {*columns[:_EDGE], *columns[-_EDGE:]}
    strangers = _outside_the_series(columns)
    for column in columns:
        if column in casting.settled or not column.is_whole:
            continue
        doubt = _doubt_from_heading(column, column in strangers)
        if measured or column in outer or (column.heading and stem(column.heading) is None and width < 100):
            from_cells = _doubt_from_cells(column, labels, measured)
            # What is also true of the other features, as in made-up data, is not bookkeeping.
            if from_cells and (measured or from_cells != _doubt_from_cells(typical, labels, measured)):
                doubt = from_cells
        if doubt:
            casting.refuse(column, doubt)
    _check_not_one_hot(casting, columns, labels)
    _check_scales(casting, columns, whole=1000, fractional=100_000)


def check_attributes(casting: Casting, described: bool) -> None:
    """Refuse an attribute that looks like a count or an identifier, or that dwarfs the others.

    Args:
        casting: The class table's roles.
        described: Whether the table has descriptions too, which the attributes would displace.

    Raises:
        ZslbenchError: Naming the column, and the option that settles it.
    """
    columns = casting.having("data")
    strangers = _outside_the_series(columns)
    only_counts = all(column.is_whole and not _is_binary(column) for column in columns)
    for column in columns:
        if column in casting.settled:
            continue
        if described and (len(columns) < 3 or only_counts):
            casting.refuse(column, "holds numbers, which as attributes would replace the descriptions")
        if not column.is_whole:
            continue
        if len(columns) == 1:
            casting.refuse(column, "would be the only attribute, and may be a count or a number")
        if doubt := _doubt_from_heading(column, column in strangers):
            casting.refuse(column, doubt)
        if _numbers_the_rows(column) and not all(map(_numbers_the_rows, columns[-2:] + columns[:2])):
            casting.refuse(column, "may number the classes")
    if any(column.heading for column in columns):
        _check_scales(casting, columns, whole=10, fractional=20)


def _doubt_from_heading(column: Column, is_stranger: bool) -> str:
    words = set(column.words.split())
    is_tally = (words & _TALLY_WORDS or column.words in _TALLY_HEADINGS) and not _is_binary(column)
    if (is_tally or words & _SPLIT_WORDS) and stem(column.heading) is None:
        return "is headed like bookkeeping, not like data"
    return "holds whole numbers, and is not named like the other columns" if is_stranger else ""


def _doubt_from_cells(column: Column, labels: Sequence[str], measured: bool) -> str:
    if not column.is_whole or np.min(np.asarray(column.values)) == np.max(np.asarray(column.values)):
        return ""
    classes = len(set(labels))
    is_telling = 1 < classes < len(labels) and (measured or classes > 2)
    if column.cells == list(labels) or (is_telling and codes_alike(column.cells, labels)):
        return "is the label itself, as a number"
    if _numbers_the_rows(column) or (measured and len(labels) >= 12 and column.is_distinct):
        return "holds a different whole number in each row, like an identifier"
    return ""


def _check_not_one_hot(casting: Casting, columns: Sequence[Column], labels: Sequence[str]) -> None:
    """Refuse flags that each mark one class, if they spell out the label beside other features."""
    flags = [column for column in columns if column.is_whole]
    if not 0 < len(flags) < len(columns):
        return
    classes, numbers, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    marking = {}
    for column in flags:
        rows = np.flatnonzero(np.asarray(column.values))
        if len(rows) and len(rows) == sizes[numbers[rows[0]]] and (numbers[rows] == numbers[rows[0]]).all():
            marking[numbers[rows[0]]] = column
    if len(marking) >= max(2, len(classes) - 1):
        for column in marking.values():
            if column not in casting.settled:
                casting.refuse(
                    column, f"and {len(marking) - 1} more each mark one class, so they are the label"
                )


def _numbers_the_rows(column: Column) -> bool:
    """Whether it counts them in any order, or rises for longer than it would by chance."""
    values = np.asarray(column.values)
    if len(values) < 6:
        return column.number == 1 and len(values) > 2 and is_counter(column.cells)
    return bool((np.diff(values.astype(float)) > 0).all()) or is_counter(
        [str(int(v)) for v in np.sort(values)]
    )


def _is_binary(column: Column) -> bool:
    return bool(np.isin(np.asarray(column.values), (-1, 0, 1)).all())


def _outside_the_series(columns: Sequence[Column]) -> set[Column]:
    """The few columns with a name of their own among many named like f0, f1, f2."""
    stems = Counter(stem(column.heading) for column in columns)
    strangers = {column for column in columns if stems[found := stem(column.heading)] == 1 or found is None}
    return strangers if len(columns) - len(strangers) >= max(4, 2 * len(strangers)) else set()


def _check_scales(casting: Casting, columns: Sequence[Column], whole: float, fractional: float) -> None:
    """Refuse the few columns that are so many times larger than all others that the others would not count."""
    sizes = {column: float(np.abs(np.asarray(column.values, float)).max()) for column in columns}
    ranked = sorted((column for column in columns if sizes[column]), key=lambda column: -sizes[column])
    for count in range(1, min(len(ranked) // 2, len(ranked) - 2) + 1):
        column, rest = ranked[count - 1], sizes[ranked[count]]
        if sizes[column] > rest * (whole if column.is_whole else fractional):
            for large in ranked[:count]:
                if large not in casting.settled:
                    casting.refuse(
                        large,
                        f"reaches {sizes[large]:.4g} where most reach {rest:.4g} at most, and would drown them. "
                        "It is best divided down to their scale",
                    )
