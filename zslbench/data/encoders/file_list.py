"""Labels the files in a folder by a table of file and class."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from zslbench.data.encoders.levels import Labelled, add_folder_split, counted
from zslbench.data.importing.arrays import labelled_rows
from zslbench.data.importing.roles import Roles
from zslbench.errors import ZslbenchError


def label_by_table(folder: Path, files: Sequence[Path], table: Path, roles: Roles) -> Labelled:
    """Take each file's class from a table. The split is the table's, or else the one that the folders name.

    Args:
        folder: The folder that the user gave.
        files: The files under it.
        table: Has a row for each file, named by as much of its path as tells it apart. The suffix may be left out.
        roles: The columns' roles that the user gave. It is told how the table was understood.

    Raises:
        ZslbenchError: If the table names no files, names one ambiguously, or contradicts itself.
    """
    listed = labelled_rows(table, roles)
    if not listed.ids or listed.labels is None:
        raise ZslbenchError(f"{table} must name each image's file. Give it the columns 'file' and 'label'.")
    index, rows, absent = _Index(folder, files), dict[Path, int](), []
    for row, name in enumerate(listed.ids):
        matches = index.find(name)
        if len(matches) > 1:
            raise ZslbenchError(
                f"'{name}' in {table} could be any of {counted(matches)}. Give more of its path."
            )
        if not matches:
            absent.append(name)
        elif listed.labels[row]:
            first = rows.setdefault(matches[0], row)
            if listed.labels[first] != listed.labels[row]:
                raise ZslbenchError(
                    f"{table} labels {matches[0]} both '{listed.labels[first]}' and '{listed.labels[row]}'. "
                    "Give each image one class."
                )
    if not rows:
        raise ZslbenchError(f"None of the files in {table}, such as '{listed.ids[0]}', is under {folder}.")
    paths = sorted(rows)
    found = Labelled(paths, [listed.labels[rows[path]] for path in paths], about={"labels": table.name})
    if absent:
        found.about["listed but not found"] = counted(absent)
    if unlisted := [path.relative_to(folder) for path in files if path not in rows]:
        found.about["without a label, left out"] = counted(unlisted)
    if listed.test is None:
        add_folder_split(folder, found)
    else:
        found.test = [bool(listed.test[rows[path]]) for path in paths]
    return found


class _Index:
    """Finds files by the ends of their paths."""

    def __init__(self, folder: Path, files: Sequence[Path]) -> None:
        self._by_name = defaultdict(list)
        self._folder = folder
        for path in files:
            unpadded = (
                str(int(path.stem)) if path.stem.isdecimal() else path.stem
            )  # as a spreadsheet leaves 007
            for name in {path.name, path.stem, unpadded}:
                self._by_name[name.casefold()].append(path)
        self._by_path = {path.relative_to(folder).as_posix(): path for path in files}

    def find(self, name: str) -> list[Path]:
        """The files that agree with a listed path, in every folder that both name."""
        listed = PurePosixPath(name.replace("\\", "/"))
        if exact := self._by_path.get(str(listed)):
            return [exact]
        matches = self._by_name.get(listed.name.casefold(), [])
        shared = [self._shared_folders(listed, path) for path in matches]
        best = max(shared, default=-1)
        return [path for path, count in zip(matches, shared, strict=True) if count == best >= 0]

    def _shared_folders(self, listed: PurePosixPath, path: Path) -> int:
        """How many folders, from the file upwards, have the same names. -1 if one under the given folder differs."""
        inside = path.relative_to(self._folder).parts[:-1]
        pairs = list(zip(reversed(listed.parts[:-1]), reversed(inside), strict=False))
        return len(pairs) if all(ours.casefold() == theirs.casefold() for ours, theirs in pairs) else -1
