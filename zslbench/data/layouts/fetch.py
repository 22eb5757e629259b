"""Downloads a standard archive and keeps its data sets. Nothing else of it stays on disk."""

import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

import pooch

from zslbench.data import limits
from zslbench.data.home import keep
from zslbench.data.layouts import standard
from zslbench.data.layouts.matfile import diagnosis
from zslbench.data.layouts.on_disk import OnDisk
from zslbench.errors import ZslbenchError, blamed, listing
from zslbench.support import progress
from zslbench.support.config import data_folder


class _Meter:
    """The progress object that pooch drives. It also ends a download that passes the limit."""

    total = done = 0

    def update(self, size: int) -> None:
        self.done += size
        if max(self.done, self.total) > limits.MOST_BYTES:
            raise ZslbenchError(f"it is larger than the limit of {limits.MOST_BYTES >> 30} GiB.")
        progress.report(min(1, self.done / self.total) if self.total else 0)

    def reset(self) -> None:
        self.done = 0

    def close(self) -> None:
        pass


def fetch(archive: str, url: str | None, overwrite: bool) -> Iterator[str]:
    """Yields each data set's name once it is stored."""
    file, names = standard.ARCHIVES[archive]
    origin = {} if url else {"published": standard.PUBLISHER + file}
    url = url or origin["published"]
    data_folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".fetch-", dir=data_folder()) as scratch:
        with progress.span(0, 0.9, f"downloading {file}"):
            download = _download(url, Path(scratch))
        folders = _unpack(download, url, names, Path(scratch))
        for name, start, stop in progress.shares(names, lambda name: 1):
            with (
                progress.span(0.9 + start / 10, 0.9 + stop / 10, f"storing {name}"),
                blamed(f"{name} in {url}"),
            ):
                usual = folders[name] / "res101.mat"
                data = OnDisk(usual if usual.exists() else folders[name]).read()
                kept = keep(name, replace(data, about={**data.about, **origin}), overwrite)
            yield kept


def _download(url: str, folder: Path) -> Path:
    pooch.get_logger().setLevel("WARNING")
    downloader = pooch.HTTPDownloader(progressbar=_Meter(), chunk_size=1 << 20)
    try:
        return Path(pooch.retrieve(url, None, "archive.zip", folder, downloader=downloader))
    except (OSError, ValueError, ZslbenchError) as error:
        reason = (
            str(error) if isinstance(error, ZslbenchError) or len(str(error)) < 160 else type(error).__name__
        )
        raise ZslbenchError(
            f"Could not download {url}: {reason.rstrip('.')}. Try again, give a mirror with --url, or download "
            "and unpack it by hand and run `zslbench data add FOLDER`."
        ) from error


def _unpack(download: Path, url: str, names: tuple[str, ...], scratch: Path) -> dict[str, Path]:
    """Only NAME/FILE.mat is taken from each member's path, so none can land outside `scratch`."""
    folders = {}
    try:
        with zipfile.ZipFile(download) as archive:
            limits.check_archive(url, archive)
            for member in archive.infolist():
                path = PurePosixPath(member.filename.replace("\\", "/"))
                if path.is_absolute() or ".." in path.parts:
                    raise ZslbenchError(
                        f"{url} holds the unsafe path {member.filename!r}, and was discarded."
                    )
                name = path.parent.name.lower()
                if name in names and path.suffix == ".mat" and not member.is_dir():
                    folders[name] = scratch / name
                    folders[name].mkdir(exist_ok=True)
                    with archive.open(member) as packed, (folders[name] / path.name).open("wb") as unpacked:
                        shutil.copyfileobj(packed, unpacked, 1 << 20)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ZslbenchError(f"{url} {diagnosis(download, 'a zip archive')}") from error
    if missing := [name for name in names if name not in folders]:
        raise ZslbenchError(
            f"{url} has no folder for {listing(missing)}. Unpack it and use `zslbench data add`."
        )
    return folders
