"""The results folder: for each run, ID.h5 and then ID.json, each put in place by an atomic rename."""

import io
import os
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from zslbench.errors import ZslbenchError
from zslbench.results.record import FORMAT_VERSION, Record
from zslbench.support.collector import collector_paused
from zslbench.support.files import PARTIALS, atomically

Arrays = Mapping[str, Any]
_ABANDONED_AFTER = 24 * 3600  # seconds


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def prepare(self) -> None:
        """Fail now, not after training, if nothing can be saved."""
        with self._writing():
            self.folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.folder).close()
        for partial in (p for inner in ("", "stages/") for p in self.folder.glob(inner + PARTIALS)):
            with suppress(OSError):
                if time.time() - partial.stat().st_mtime > _ABANDONED_AFTER:
                    partial.unlink()

    def get(self, run_id: str) -> Record | None:
        """The finished run of this identity. A damaged record counts as none, so it is made again."""
        try:
            record = read_record(self.folder / f"{run_id}.json")
        except ZslbenchError:
            return None
        return record if record.id == run_id else None

    def all(self) -> tuple[list[Record], list[str]]:
        """Every record, once each, and a sentence about each that cannot be read.

        A file ending in .jsonl holds a record on each line.
        """
        records, faults = {}, []
        names = os.listdir(self.folder) if self.folder.is_dir() else []  # noqa: PTH208 (twice as fast)
        with collector_paused():
            for name in sorted(n for n in names if n.endswith((".json", ".jsonl")) and n[0] != "."):
                path = f"{self.folder}{os.sep}{name}"
                try:
                    content = _content(path)
                except ZslbenchError as error:
                    faults.append(str(error))
                    continue
                lines = content.splitlines() if name.endswith("l") else None
                for number, text in enumerate([content] if lines is None else lines, start=1):
                    try:
                        record = _parsed(text, f"line {number} of {path}" if lines else path)
                        records[record.id] = record
                    except ZslbenchError as error:
                        faults.append(str(error))
        return list(records.values()), faults

    def save(self, record: Record, details: Sequence[Arrays]) -> None:
        """`details` holds the arrays of each data set in turn."""
        import h5py  # slow to import, and the leaderboard has no use for it

        image = io.BytesIO()
        with h5py.File(image, "w") as file:
            file.attrs["format_version"] = FORMAT_VERSION
            for position, (dataset, arrays) in enumerate(zip(record.datasets, details, strict=True)):
                group = file.create_group(str(position))
                group.attrs["dataset"] = dataset.name
                for key, array in arrays.items():
                    group.create_dataset(key, data=array, compression="gzip" if array.nbytes > 4096 else None)
        text = record.model_dump_json(indent=1, exclude={"reused", "model"})
        self.write(f"{record.id}.h5", image.getvalue())
        self.write(f"{record.id}.json", text.encode())

    def write(self, name: str | Path, content: bytes) -> Path:
        with self._writing(), atomically(self.folder / name) as partial:
            partial.write_bytes(content)
        return self.folder / name

    def details(self, record: Record) -> list[Arrays]:
        """The arrays saved with a record, or none if they were not copied with it."""
        import h5py

        from zslbench.data.limits import check_array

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
                return [dict(arrays(file[str(position)])) for position in range(len(record.datasets))]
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
    return _parsed(_content(str(path)), str(path))


def _content(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            return file.read()
    except OSError as error:
        raise ZslbenchError(f"Skipped {path}: {error.strerror}.") from error


def _parsed(text: bytes, where: str) -> Record:
    try:
        return Record.model_validate_json(text)
    except ValidationError as error:
        if any(fault["loc"] == ("format_version",) for fault in error.errors()):
            raise ZslbenchError(f"Skipped {where}: its format is newer. Upgrade zslbench.") from error
        raise ZslbenchError(f"Skipped {where}: it is damaged or not a record. Repeat its run.") from error
