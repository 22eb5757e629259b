"""Downloads a standard archive and keeps its data sets. Nothing else of it stays on disk."""

import shutil
import zipfile
import zlib
from collections import defaultdict
from dataclasses import replace
from pathlib import Path, PurePosixPath

from zslbench.data import limits
from zslbench.data.home import Added, keep
from zslbench.data.layouts import standard, xlsa17
from zslbench.data.layouts.download import Download
from zslbench.data.layouts.matfile import diagnosis
from zslbench.data.layouts.on_disk import OnDisk
from zslbench.dataset import Data
from zslbench.errors import ZslbenchError, blamed, listing
from zslbench.support import progress
from zslbench.support.config import data_folder
from zslbench.support.files import locked, scratch_path

Members = dict[str, zipfile.ZipInfo]  # one folder's MAT files, by file name
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)


def fetch(archive: str, url: str | None, overwrite: bool) -> Added:
    """Download an archive, or finish doing so, and store each of its data sets by name.

    Args:
        archive: A key of `standard.ARCHIVES`.
        url: A mirror, in place of the publisher's address.
        overwrite: Whether other data under the same names may be replaced.

    Returns:
        The names stored, and the fault of each data set that was not. One fault does not stop the others.

    Raises:
        ZslbenchError: If the download fails, or is not that archive.
    """
    file, names = standard.ARCHIVES[archive]
    origin = {} if url else {"published": standard.PUBLISHER + file}
    download = Download(url or origin["published"], data_folder() / f"{file}.download")
    with locked(download.path):
        with progress.span(0, 0.9, f"downloading {file}"):
            download.finish()
        try:
            with progress.span(0.9, 1):
                added = _keep_all(download, names, origin, overwrite)
        except ZslbenchError:  # after Ctrl-C, though, the download is still of use
            download.discard()
            raise
        download.discard()
    return added


def _keep_all(download: Download, names: tuple[str, ...], origin: dict[str, str], overwrite: bool) -> Added:
    try:
        archive = zipfile.ZipFile(download.path)
    except _DAMAGE as error:
        raise ZslbenchError(f"{download.url} {diagnosis(download.path, 'a zip archive')}") from error
    added = Added()
    with archive:
        folders = _folders(archive, download.url, names)
        for name, start, stop in progress.shares(names, lambda name: 1):
            try:
                with (
                    progress.span(start, stop, f"storing {name}"),
                    blamed(f"{name} in {download.url}"),
                    scratch_path(data_folder()) as scratch,
                ):
                    data = _unpacked(archive, folders[name], scratch / name)
                    added.names.append(keep(name, replace(data, about={**data.about, **origin}), overwrite))
            except ZslbenchError as error:
                added.faults.append(str(error))
    return added


def _folders(archive: zipfile.ZipFile, url: str, names: tuple[str, ...]) -> dict[str, Members]:
    """The MAT files of each data set. Only a member's file name is used, so none can land elsewhere."""
    limits.check_archive(url, archive)
    folders: dict[str, Members] = defaultdict(dict)
    for member in archive.infolist():
        path = PurePosixPath(member.filename.replace("\\", "/"))
        if path.is_absolute() or ".." in path.parts:
            raise ZslbenchError(f"{url} holds the unsafe path {member.filename!r}, and was discarded.")
        if path.suffix == ".mat" and not member.is_dir():
            folders[path.parent.name.lower()][path.name] = member
    if missing := [name for name in names if name not in folders]:
        raise ZslbenchError(
            f"{url} has no folder for {listing(missing)}. Unpack it and use `zslbench data add`."
        )
    return folders


def _unpacked(archive: zipfile.ZipFile, members: Members, folder: Path) -> Data:
    usual = {xlsa17.FEATURE_FILE, xlsa17.SPLIT_FILE}
    folder.mkdir(parents=True)
    for name in usual if usual <= members.keys() else members:
        try:
            with archive.open(members[name]) as packed, (folder / name).open("wb") as unpacked:
                shutil.copyfileobj(packed, unpacked, 1 << 20)
        except _DAMAGE as error:
            raise ZslbenchError(f"{name} is damaged in the archive. Repeat the command.") from error
    features = folder / xlsa17.FEATURE_FILE
    return OnDisk(features if features.exists() else folder).read()
