"""Which format a file has, told from its first bytes and its name."""

import codecs
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from zslbench.data.layouts.matfile import diagnosis
from zslbench.errors import ZslbenchError

Format = Literal["text", "json", "xlsx", "npy", "npz", "mat", "hdf5", "safetensors", "torch"]

_BY_SUFFIX: dict[str, Format] = {
    ".json": "json",
    ".jsonl": "json",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
    ".npy": "npy",
    ".npz": "npz",
    ".mat": "mat",
    ".h5": "hdf5",
    ".hdf5": "hdf5",
    ".safetensors": "safetensors",
    ".pt": "torch",
    ".pth": "torch",
}
_SIGNATURES: dict[bytes, Format] = {
    rb"\x93NUMPY": "npy",
    rb"MATLAB \d\.\d MAT-file": "mat",
    rb"\x89HDF": "hdf5",
    rb"....\0\0\0\0\{": "safetensors",
    rb"\x80.(\x95.{8})?\x8a\x0al\xfc\x9cF": "torch",  # before version 1.6
}
_ZIP_MEMBERS: dict[str, Format] = {"data.pkl": "torch", ".npy": "npz", "workbook.xml": "xlsx"}
_REFUSED = {
    rb"PAR1\x15": "is a Parquet file, which is not read. Save it as CSV or NPZ.",
    rb"ARROW1\0": "is an Arrow file, which is not read. Save it as CSV or NPZ.",
    rb"\xd0\xcf\x11\xe0": "is in a format that is not read. Save it as xlsx or CSV.",
    rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ": "is compressed. Unpack it first.",
    rb"\x89PNG|\xff\xd8\xff": "is an image. For a folder of images, use `zslbench data extract`.",
}
_FAILED_DOWNLOAD = re.compile(rb"version https://git-lfs|(\xef\xbb\xbf)?\s*<(!doctype|html|\?xml)", re.I)


@dataclass(frozen=True)
class Source:
    """A user's file. FILE#PART names a sheet of a workbook, or an array in a file that holds several."""

    path: Path
    part: str
    format: Format

    @classmethod
    def of(cls, given: Path) -> Self:
        """Find a file and its format.

        Raises:
            ZslbenchError: If there is no such file, or it is a pickle or has a format that is not read.
        """
        path, part = without_part(given)
        if not path.is_file():
            raise ZslbenchError(
                f"{path} is a folder, not a file." if path.is_dir() else f"There is no file {path}."
            )
        found = _format(path)
        if part and found in ("text", "npy"):
            raise ZslbenchError(f"{path} has no parts. Leave out #{part}.")
        return cls(path, part, found)

    def __str__(self) -> str:
        return f"{self.path}#{self.part}" if self.part else str(self.path)


def without_part(given: Path) -> tuple[Path, str]:
    """FILE#PART as the file and the part. A file whose own name has a # in it stays whole."""
    named = re.fullmatch(r"(.*\.\w+)#(.+)", str(given))
    return (Path(named[1]), named[2]) if named and not given.exists() else (given, "")


def _format(path: Path) -> Format:
    with path.open("rb") as file:
        head = file.read(4096)
    suffix = path.suffix.lower()
    for signature, found in _SIGNATURES.items():
        if re.match(signature, head, re.DOTALL):
            return found
    if _FAILED_DOWNLOAD.match(head):
        raise ZslbenchError(f"{path} {diagnosis(path, 'the data')}")
    if head.startswith(b"PK") and zipfile.is_zipfile(path):
        return _zipped_format(path)
    if re.match(rb"\x80[\x02-\x05]", head) or suffix in (".pkl", ".pickle", ".joblib"):
        raise ZslbenchError(
            f"{path} is a pickle, which can run code and is never loaded. If you trust it, load it yourself "
            "and save its arrays with numpy.save or numpy.savez."
        )
    for signature, problem in _REFUSED.items():
        if re.match(signature, head):
            raise ZslbenchError(f"{path} {problem}")
    if suffix in _BY_SUFFIX:
        return _BY_SUFFIX[suffix]
    if b"\0" in head and not head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise ZslbenchError(
            f"{path} is in a binary format that is not read. Save arrays with numpy.save, and text as UTF-8."
        )
    return "json" if re.match(rb'\s*(\[\s*["\[{]|\{\s*"|\[[-\d.,\s]+\]\s*$)', head) else "text"


def _zipped_format(path: Path) -> Format:
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.namelist()
    except zipfile.BadZipFile as error:
        raise ZslbenchError(f"{path} {diagnosis(path, 'a zip archive')}") from error
    for ending, found in _ZIP_MEMBERS.items():
        if any(member.endswith(ending) for member in members):
            return found
    raise ZslbenchError(
        f"{path} is in a format that is not read. Save a table as xlsx or CSV; unpack an archive."
    )
