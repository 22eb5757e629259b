"""The results folder: for each run, ID.h5 and then ID.json, each put in place by an atomic rename."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from zslbench.errors import ZslbenchError
from zslbench.results.record import FORMAT_VERSION, Record, from_version_1
from zslbench.support.collector import collector_paused
from zslbench.support.files import atomically

Arrays = Mapping[str, Any]


class Store:
    """A results folder, which need not exist yet."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def prepare(self) -> None:
        """Make the folder.

        Raises:
            ZslbenchError: If nothing can be saved there, so that this is known before any training.
        """
        with self._writing():
            self.folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.folder).close()

    def get(self, run_id: str) -> Record | None:
        """Return the finished run of this identity. A damaged record counts as none, so it is made again."""
        try:
            record = read_record(self.folder / f"{run_id}.json")
        except ZslbenchError:
            return None
        return record if record.id == run_id else None

    def all(self) -> tuple[list[Record], list[str]]:
        """Return every record, once each, and a sentence about each that cannot be read.

        A file ending in .jsonl holds a record on each line.
        """
        records, faults = {}, []
        names = os.listdir(self.folder) if self.folder.is_dir() else []  # noqa: PTH208 (twice as fast)
        with collector_paused():
            for name in sorted(n for n in names if n.endswith((".json", ".jsonl")) and n[0] != "."):
                try:
                    texts = _record_texts(f"{self.folder}{os.sep}{name}")
                except ZslbenchError as error:
                    faults.append(str(error))
                    continue
                for where, text in texts.items():
                    try:
                        record = _parsed(text, where)
                        records[record.id] = record
                    except ZslbenchError as error:
                        faults.append(str(error))
        return list(records.values()), faults

    def save(self, record: Record, details: Sequence[Arrays]) -> None:
        """Store a run. `details` holds the arrays of each of its last exams in turn.

        Raises:
            ZslbenchError: If it cannot be written. No record is left then.
        """
        from zslbench.support.hdf5 import created  # h5py is slow to import, and the leaderboard needs none

        with self._writing(), created(self.folder / f"{record.id}.h5", "predictions", FORMAT_VERSION) as file:
            for position, (exam, arrays) in enumerate(zip(record.exams, details, strict=True)):
                group = file.create_group(str(position))
                group.attrs["dataset"] = exam
                for key, array in arrays.items():
                    group.create_dataset(key, data=array, compression="gzip" if array.nbytes > 4096 else None)
        self.write(
            f"{record.id}.json", record.model_dump_json(indent=1, exclude={"reused", "model"}).encode()
        )

    def write(self, name: str | Path, content: bytes) -> Path:
        """Write any other file of the folder atomically, and return its path.

        Raises:
            ZslbenchError: If it cannot be written.
        """
        with self._writing(), atomically(self.folder / name) as partial:
            partial.write_bytes(content)
        return self.folder / name

    def details(self, record: Record) -> list[Arrays]:
        """Return the arrays saved with a record, or none if they were not copied with it.

        Raises:
            ZslbenchError: If their file is damaged.
        """
        import h5py

        from zslbench.data.limits import check_array
        from zslbench.results.influence import with_influences

        def arrays(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
            for key, item in group.items():
                if isinstance(item, h5py.Group):
                    yield from arrays(item, f"{prefix}{key}/")
                else:
                    check_array(str(path), item.shape, item.dtype.itemsize)
                    yield f"{prefix}{key}", item[()]

        if not (path := self.folder / f"{record.id}.h5").exists():
            return []
        try:
            with h5py.File(path, "r", locking=False) as file:
                found = [dict(arrays(file[str(position)])) for position in range(len(record.exams))]
                return with_influences(record, found) if file.attrs["format_version"] == 1 else list(found)
        except (OSError, LookupError, RuntimeError, ValueError) as error:
            raise ZslbenchError(
                f"Skipped {path}: it is damaged. Delete its .json and repeat its run."
            ) from error

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ZslbenchError(
                f"Cannot write to {self.folder}: {error.strerror}. Mend that, or use another folder."
            ) from error


def read_record(path: Path) -> Record:
    """Read a record of any format version.

    Raises:
        ZslbenchError: If the file is missing, damaged or of a later format.
    """
    return _parsed(_content(str(path)), str(path))


def _record_texts(path: str) -> dict[str, bytes]:
    """The text of each record in a file, by what a message calls it."""
    content = _content(path)
    if not path.endswith(".jsonl"):
        return {path: content}
    return {f"line {number} of {path}": line for number, line in enumerate(content.splitlines(), start=1)}


def _content(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            return file.read()
    except OSError as error:
        raise ZslbenchError(f"Skipped {path}: {error.strerror}.") from error


def _parsed(text: bytes, where: str) -> Record:
    try:
        fields = from_json(text)
        if fields["format_version"] > FORMAT_VERSION:
            raise ZslbenchError(f"Skipped {where}: its format is newer. Upgrade zslbench.")
        return Record.model_validate(from_version_1(fields) if fields["format_version"] == 1 else fields)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise ZslbenchError(f"Skipped {where}: it is damaged or not a record. Repeat its run.") from error
