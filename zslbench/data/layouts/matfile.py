"""MAT files of both kinds, and what to say of a file that only has the name of one."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from zslbench.data.limits import check_array
from zslbench.data.rows import DiskRows, Sliced
from zslbench.errors import ZslbenchError, listing


class MatFile:
    """Arrays in MATLAB's orientation, whether the file is v5 or v7.3. A struct's field is `struct.field`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._reading():
            self._hdf5 = h5py.File(path, "r", locking=False) if h5py.is_hdf5(path) else None
            if self._hdf5 is None:
                from scipy.io import whosmat  # slow to import, and not needed once a data set is stored

                self._shapes = {name: shape for name, shape, _ in whosmat(str(path))}

    def __contains__(self, key: str) -> bool:
        if self._hdf5 is not None:
            return key.replace(".", "/") in self._hdf5
        struct, _, name = key.partition(".")
        return struct in self._shapes and (not name or name in (self._variable(struct).dtype.names or ()))

    def need(self, *keys: str) -> None:
        if missing := [key for key in keys if key not in self]:
            if self._hdf5 is None and self._shapes:
                self._variable(list(self._shapes)[-1])  # fails if the file is cut off there
            raise ZslbenchError(f"{self.path} lacks {listing(missing)}. It must hold {listing(keys)}.")

    def array(self, key: str) -> NDArray[Any]:
        self.need(key)
        with self._reading():
            if self._hdf5 is None:
                struct, _, name = key.partition(".")
                return np.asarray(self._variable(struct)[name].item()) if name else self._variable(key)
            stored = self._dataset(key)
            check_array(f"'{key}' in {self.path}", stored.shape, stored.dtype.itemsize)
            return np.empty(0) if stored.attrs.get("MATLAB_empty") else np.asarray(stored[()]).T

    def texts(self, key: str) -> list[str]:
        """A cell array or matrix of strings; none if the key is absent."""
        if key not in self:
            return []
        cells = np.ravel(self.array(key))
        with self._reading():
            return [self._text(cell).strip() for cell in cells]

    def rows(self, key: str, count: int) -> DiskRows:
        """A matrix with one row for each of `count` images, however it is stored. A square one is d x n."""
        self.need(key)
        with self._reading():
            stored = self.array(key).T if self._hdf5 is None else self._dataset(key)
        if len(stored.shape) != 2 or count not in stored.shape or stored.dtype.kind not in "biuf":
            shape = stored.shape[::-1]
            raise ZslbenchError(
                f"{self.path} has {count} labels for {key} of shape {shape} and type {stored.dtype}."
            )
        return Sliced(stored, transposed=stored.shape[0] != count)

    def _variable(self, name: str) -> NDArray[Any]:
        from scipy.io import loadmat

        check_array(f"'{name}' in {self.path}", self._shapes[name], 8)
        with self._reading():
            value = loadmat(str(self.path), variable_names=[name])[name]
        return np.asarray(value.toarray() if hasattr(value, "toarray") else value)

    def _dataset(self, key: str) -> Any:
        stored = self._hdf5[key.replace(".", "/")]  # type: ignore[index]
        # HDF5 reads what was never written as zeros, and no real features shrink a thousandfold.
        if stored.nbytes > max(10**6, 1000 * stored.id.get_storage_size()):
            raise ZslbenchError(
                f"'{key}' in {self.path} declares the shape {stored.shape[::-1]} but holds no such data."
            )
        return stored

    def _text(self, cell: Any) -> str:
        if isinstance(cell, h5py.Reference):
            return np.asarray(self._hdf5[cell], "<u2").tobytes().decode("utf-16-le").rstrip("\0")  # type: ignore[index]
        return cell.decode() if isinstance(cell, bytes) else "".join(map(str, np.ravel(cell)))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except ZslbenchError:
            raise
        except Exception as error:  # scipy and h5py raise a dozen different types on damaged files
            raise ZslbenchError(f"{self.path} {diagnosis(self.path, 'a MAT file')}") from error


def diagnosis(path: Path, expected: str) -> str:
    """Why a file could not be read, from its first bytes."""
    with path.open("rb") as file:
        head = file.read(512)
    if head.startswith(b"version https://git-lfs"):
        return "is a Git LFS pointer, not the data. Run `git lfs pull` where it came from."
    if head.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
        return f"is an HTML page, not {expected}: the download failed. Download it again."
    if head.startswith((b"MATLAB", b"\x89HDF", b"PK", b"\x93NUMPY")) or not head:
        return f"is cut off or damaged, or is not {expected}. Download or copy it again."
    return f"is not {expected}."
