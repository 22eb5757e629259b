"""What each column of a user's table is for: as the user says, or as its heading suggests and its cells confirm."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NoReturn, Self

from zslbench.data.importing.files.headings import REMARK_HEADINGS, heading_words, names_an_id
from zslbench.data.importing.files.sheet import Column, is_counter
from zslbench.data.importing.files.sniffing import Source
from zslbench.errors import ZslbenchError, listing

ROLES = ("data", "ignore", "label", "id", "description", "test")
_SYNONYMS = {"feature": "data", "attribute": "data", "class": "label", "name": "label", "split": "test"}


@dataclass
class Roles:
    """The roles that the user gave with --column, and an account of how the files were understood."""

    given: dict[str, str] = field(default_factory=dict)  # by a column's NAME or FILE:NAME
    said: list[str] = field(default_factory=list)
    _used: set[str] = field(default_factory=set)

    @classmethod
    def parse(cls, options: Iterable[str]) -> Self:
        """Read the values of --column, each NAME=ROLE.

        Raises:
            ZslbenchError: If one has another form or an unknown role.
        """
        given = {}
        for option in options:
            name, _, role = option.rpartition("=")
            role = _SYNONYMS.get(role.strip().lower(), role.strip().lower())
            if not name or role not in ROLES:
                raise ZslbenchError(
                    f"--column {option} must be NAME=ROLE, with one of the roles {listing(ROLES)}."
                )
            given[name.strip()] = role
        return cls(given)

    def say(self, sentence: str) -> None:
        """Add to the account."""
        if sentence not in self.said:
            self.said.append(sentence)

    def of(self, source: Source, column: Column) -> str | None:
        """The role that the user gave to a column, if any."""
        for key, role in self.given.items():
            name = key.removeprefix(f"{source.path}:").removeprefix(f"{source.path.name}:")
            if name.casefold() == column.name.casefold():
                self._used.add(key)
                return role
        return None

    def check_all_used(self) -> None:
        """Raises ZslbenchError if the user named a column that no file had."""
        if unused := [key for key in self.given if key not in self._used]:
            raise ZslbenchError(
                f"--column names {listing(map(repr, unused))}, but no file has such a column."
            )


class Casting:
    """The roles of one table's columns, as they are handed out."""

    def __init__(self, source: Source, columns: Sequence[Column], roles: Roles) -> None:
        self.source, self.columns, self.roles = source, columns, roles
        self.cast = {column: role for column in columns if (role := roles.of(source, column))}
        self.settled = set(self.cast)  # by the user

    def having(self, role: str) -> list[Column]:
        """The columns with a role."""
        return [column for column in self.columns if self.cast.get(column) == role]

    def open(self) -> list[Column]:
        """The columns without one."""
        return [column for column in self.columns if column not in self.cast]

    def open_texts(self) -> list[Column]:
        """Those of them that hold text."""
        return [column for column in self.open() if column.values is None]

    def headed(self, headings: Sequence[str]) -> list[Column]:
        """Those of them that have one of these headings, in the headings' order."""
        found = [column for column in self.open() if column.words in headings]
        return sorted(found, key=lambda column: headings.index(column.words))

    def give(self, role: str, columns: Iterable[Column]) -> None:
        """Give a role to columns."""
        self.cast.update(dict.fromkeys(columns, role))

    def one(self, role: str, candidates: Sequence[Column] = ()) -> Column | None:
        """The column with a role that only one can have. If none has it yet, the first candidate gets it."""
        if not self.having(role):
            self.give(role, candidates[:1])
        if len(found := self.having(role)) > 1:
            raise ZslbenchError(
                f"{self.source} can have one {role} column, not {listing(map(shown, found))}."
            )
        return found[0] if found else None

    def identifiers(self) -> list[Column]:
        """The open columns that never repeat, and are headed as identifiers or stand first as an index does."""
        found = []
        for column in self.open():
            is_first = column is self.columns[0] and len(self.columns) > 1
            is_index = is_first and not column.heading and self.columns[-1].heading  # pandas'
            suggested = names_an_id(column.heading) or is_index or (is_first and self._counts_rows(column))
            if suggested and (column.values is None or column.is_whole) and column.is_distinct:
                found.append(column)
        return found

    def ignore_remarks(self) -> None:
        """Ignore the columns that are headed as remarks, or have nothing under their heading."""
        self.give("ignore", self.headed(REMARK_HEADINGS))
        self.give("ignore", [column for column in self.open_texts() if _is_spare(column)])

    def refuse(self, column: Column, doubt: str, roles: Sequence[str] = ("ignore", "data")) -> NoReturn:
        """Raise the error that names a doubtful column, and the option that settles it."""
        name = column.heading or f"{self.source.path.name}:{column.number}"
        options = " or ".join(f"--column {shlex.quote(f'{name}={role}')}" for role in roles)
        raise ZslbenchError(
            f"{self.source}: the column {shown(column)} {doubt}. Remove it, or give {options}"
        )

    def refuse_text(self, roles: Sequence[str]) -> None:
        """Raise that error if a column of text is left without a role."""
        for column in self.open_texts():
            self.refuse(
                column, f"holds text such as '{max(column.cells)[:40]}', where data must be numbers", roles
            )

    def report(self, called: Mapping[str, str]) -> None:
        """Add each column's role to the account. `called` has the word for each role in this kind of table."""
        parts = []
        for role, word in {**called, "ignore": "ignored"}.items():
            if columns := self.having(role):
                many = f"{len(columns):,} " if len(columns) > 3 else ""
                parts.append(f"{many}{word}: {_ranges(columns)}")
        self.roles.say(f"Columns of {self.source.path.name}: {'; '.join(parts)}.")

    def check_roles(self, allowed: Iterable[str]) -> None:
        """Raises ZslbenchError if the user gave a role that this kind of table does not have."""
        for column, role in self.cast.items():
            if role not in (*allowed, "ignore"):
                raise ZslbenchError(
                    f"{self.source} can have no {role} column, so {shown(column)} cannot be one."
                )

    @staticmethod
    def _counts_rows(column: Column) -> bool:
        """1, 2, 3 under a heading of the user's own may be a measurement. It takes more rows to be sure."""
        return len(column.cells) > (7 if column.heading else 2) and is_counter(column.cells)


def shown(column: Column) -> str:
    """A column's name in a message."""
    return f"'{column.heading}'" if column.heading else str(column.number)


def stem(heading: str) -> str | None:
    """What the headings of a series share, as f does in f0, f1, f2. None if the heading has no number."""
    return re.sub(r"\d+", "0", heading_words(heading)) if re.search(r"\d", heading) else None


def codes_alike(first: Sequence[str], second: Sequence[str]) -> bool:
    """Whether two columns divide the rows into the same groups, as a label and its number do."""
    return len(set(zip(first, second, strict=True))) == len(set(first)) == len(set(second))


def _is_spare(column: Column) -> bool:
    """Empty, or with a few words beside the table under no heading."""
    filled = sum(map(bool, column.cells))
    return not filled or (not column.heading and 2 * filled < len(column.cells))


def _ranges(columns: Sequence[Column]) -> str:
    """Columns by name, with each long run of neighbours in one series as its two ends."""
    runs: list[list[Column]] = []
    for column in columns:
        last = runs[-1][-1] if runs else None
        in_series = not column.heading or stem(column.heading) is not None or len(columns) > 12
        if (
            last
            and in_series
            and last.number + 1 == column.number
            and (len(columns) > 12 or _alike(last, column))
        ):
            runs[-1].append(column)
        else:
            runs.append([column])
    spans = (
        f"{shown(run[0])} to {shown(run[-1])}" if len(run) > 2 else ", ".join(map(shown, run)) for run in runs
    )
    return listing(spans, most=12)


def _alike(first: Column, second: Column) -> bool:
    return stem(first.heading) == stem(second.heading)
