"""Whatever users give a model, as rows of features."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from numbers import Number
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from zslbench.data import names
from zslbench.data.checks import check_finite
from zslbench.data.encoders.pair import Encoders
from zslbench.data.rows import Block, Sliced, blocks
from zslbench.dataset import DiskRows
from zslbench.errors import ZslbenchError
from zslbench.support import progress

NO_BACKBONE = (
    "This model's features were not all made by one backbone of zslbench's, so it cannot read images. "
    "Give features made as its own were."
)
_CHANNELS = (1, 3, 4)


class Batch(NamedTuple):
    """Some inputs' names and features."""

    names: Sequence[str]
    features: Block
    source: str  # what to call them in an error; empty for images, which the model's own backbone read


class _Image(NamedTuple):
    content: Any


class _Rows(NamedTuple):
    source: str
    features: Any
    columns: Sequence[str] = ()
    ids: Sequence[str] | None = None


class InputReader:
    """Turns inputs into features for one model.

    Args:
        width: How many features the model takes, or 0 if that is still open.
        feature_names: Their names, by which a table's columns are put in order.
        backbone: What reads images.
        skipped: Is told of each image file that cannot be read. Without it, that is an error.

    Attributes:
        feature_names: If the model has none, those of the first table that is read.
    """

    def __init__(
        self,
        width: int,
        feature_names: Sequence[str],
        backbone: Encoders,
        skipped: Callable[[str], None] | None = None,
    ) -> None:
        self.feature_names = feature_names
        self._width, self._backbone, self._skipped = width, backbone, skipped

    def batches(self, inputs: Any) -> Iterator[Batch]:
        """Yield the inputs' features in order. `Model.predict` says what they may be.

        Raises:
            ZslbenchError: If an input cannot be read, or its features do not fit the model.
        """
        count = 0
        for is_image, items in groupby(list(self._items(inputs)), lambda item: isinstance(item, _Image)):
            for batch in self._encoded(list(items), count) if is_image else self._read(items, count):
                count += len(batch.names)
                yield batch

    def _items(self, given: Any) -> Iterator[_Image | _Rows]:
        """Sort the inputs into images and rows, without reading any image."""
        if isinstance(given, str | os.PathLike):
            yield from self._at(Path(given).expanduser())
        elif isinstance(given, bytes | bytearray | memoryview) or hasattr(given, "getpixel"):
            yield _Image(given)
        elif hasattr(given, "read"):
            yield _Image(given.read())
        elif hasattr(given, "columns"):  # a DataFrame
            columns = [name for name in given.columns if isinstance(name, str)]
            if self.feature_names and set(self.feature_names) <= set(columns):
                given, columns = given[list(self.feature_names)], list(self.feature_names)
            yield _Rows("array", _numbers(given), columns if len(columns) == given.shape[1] else ())
        elif isinstance(given, torch.Tensor):
            plain = given.detach().cpu()
            yield from self._items((plain.float() if plain.is_floating_point() else plain).numpy())
        elif isinstance(given, np.ndarray) and given.dtype.kind not in "OUS":
            yield from self._in_array(given)
        elif isinstance(given, Iterable) and not isinstance(given, Mapping):
            items = list(given)
            if items and (_is_number(items[0]) or all(map(self._is_row, items))):
                yield from self._in_array(_numbers(items))
            else:
                for item in items:
                    yield from self._items(item)
        else:
            raise ZslbenchError(
                f"An input is a {type(given).__name__}. Give paths, bytes, PIL images, or arrays of pixels or features."
            )

    def _at(self, path: Path) -> Iterator[_Image | _Rows]:
        if path.is_dir() or self._backbone.reads(path):
            if not (found := self._backbone.files_in(path) if path.is_dir() else [path] * path.exists()):
                raise ZslbenchError(f"There is no image at {path}.")
            yield from map(_Image, found)
            return
        from zslbench.data.importing.arrays import read_features  # slow to import

        examples = read_features(path, wanted=self.feature_names)
        yield _Rows(str(path), examples.features, examples.columns, examples.ids)

    def _in_array(self, array: Any) -> Iterator[_Image | _Rows]:
        is_grey = array.ndim == 2 and array.dtype in (np.uint8, np.uint16) and self._backbone.has_backbone
        if is_grey or (array.ndim == 3 and array.shape[2] in _CHANNELS):
            yield _Image(array)
        elif array.ndim == 3 and array.shape[0] in _CHANNELS:
            yield _Image(np.moveaxis(array, 0, 2))
        elif array.ndim == 4:
            for image in array:
                yield from self._in_array(image)
        else:
            yield _Rows("array", _numbers(np.atleast_2d(array)))

    @staticmethod
    def _is_row(item: Any) -> bool:
        if isinstance(item, list | tuple):
            return bool(item) and _is_number(item[0])
        return isinstance(item, np.ndarray) and item.ndim == 1

    def _encoded(self, images: list[Any], before: int) -> Iterator[Batch]:
        if not self._backbone.has_backbone:
            raise ZslbenchError(NO_BACKBONE)
        contents = [image.content for image in images]
        if self._skipped and all(isinstance(content, Path) for content in contents):
            for paths, features in self._backbone.batches(list(dict.fromkeys(contents)), self._skipped):
                yield Batch([str(path) for path in paths], features, "")
            return
        called = [
            str(content) if isinstance(content, Path) else f"image:{number}"
            for number, content in enumerate(contents, before + 1)
        ]
        yield Batch(called, self._backbone.features(contents), "")

    def _read(self, tables: Iterable[Any], before: int) -> Iterator[Batch]:
        for source, features, columns, ids in tables:
            width = self._width = self._width or features.shape[-1]
            if tuple(features.shape[1:]) != (width,) or not width:
                raise ZslbenchError(
                    f"{source} has the shape {features.shape}, but the model takes rows of {width} features."
                )
            order = column_order(self.feature_names, columns, source)
            self.feature_names = self.feature_names or columns
            first = before + 1 if source == "array" else 1
            for start, block in blocks(features if isinstance(features, DiskRows) else Sliced(features)):
                check_finite(f"features of {source}", block, start)
                rows = range(start, start + len(block))
                called = [ids[row] for row in rows] if ids else [f"{source}:{first + row}" for row in rows]
                yield Batch(called, block if order is None else block.take(order, axis=1), source)
                progress.report(rows.stop / len(features))
            before += len(features)


def column_order(wanted: Sequence[str], columns: Sequence[str], source: str) -> list[int] | None:
    """Return where a model's features stand among a table's columns, or None if they need no reordering.

    Raises:
        ZslbenchError: If one is missing.
    """
    if not wanted or not columns or list(wanted) == list(columns):
        return None
    return names.join(wanted, columns, f"the columns of {source}")


def _is_number(item: Any) -> bool:
    return isinstance(item, Number | np.bool_)


def _numbers(given: Any) -> Any:
    try:
        array = np.asarray(given)
        if array.dtype.kind == "c":
            raise TypeError("they are complex")
        return array if array.dtype.kind in "biuf" else array.astype(np.float32)
    except (TypeError, ValueError) as error:
        raise ZslbenchError(f"Features must be rows of real numbers, all of one length: {error}.") from error
