"""The `zslbench data` commands that make a named data set. Each returns its name."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from zslbench.data import names
from zslbench.data.checks import checked
from zslbench.data.home import Kept, check_name, keep, kept_files
from zslbench.data.importing.arrays import as_text, is_numpy, read_numpy
from zslbench.data.importing.assemble import assemble, described, labelled_features
from zslbench.data.importing.class_table import ClassTable, read_class_table, read_names
from zslbench.data.importing.sheet import CLASS_HEADINGS
from zslbench.data.layouts.on_disk import OnDisk, holds_data
from zslbench.data.splits import given_split, resplit
from zslbench.dataset import Data
from zslbench.errors import ZslbenchError


@dataclass(frozen=True)
class Target:
    """How a new data set is split and named."""

    name: str
    unseen: str | None = None  # names with commas between them, or a file of names
    unseen_share: float | None = None  # 0.2, or 0 where the data comes with a split
    seed: int = 0
    replace: bool = False

    def __post_init__(self) -> None:
        check_name(self.name)

    def unseen_classes(self) -> list[str]:
        if self.unseen is None:
            return []
        if os.path.isfile(self.unseen):  # noqa: PTH113 (a long list must not raise)
            listed = read_names(Path(self.unseen))[0]
            listed = listed[names.plain(listed[0]) in ("unseen", "unseen classes", *CLASS_HEADINGS) :]
        else:
            listed = [name.strip() for name in self.unseen.split(",") if name.strip()]
        if not listed:
            raise ZslbenchError("--unseen names no class.")
        return listed

    def keep_split(
        self, data: Data, groups: NDArray[np.int64] | None = None, test: NDArray[np.bool_] | None = None
    ) -> str:
        """Split and store the data. Rows of one group stay together; `test` flags a split that came with it."""
        if test is None:
            share = 0.2 if self.unseen_share is None else self.unseen_share
            data = resplit(data, self.seed, self.unseen_classes(), share, groups)
        else:
            data = given_split(data, test, self.seed, self.unseen_classes(), self.unseen_share or 0)
        return keep(self.name, data, self.replace)


@dataclass(frozen=True)
class Models:
    """Which encoders to use, if any is needed. None means the default."""

    backbone: str | None = None
    text_model: str | None = None
    device: str | None = None

    def encode_text(self, texts: Sequence[str]) -> tuple[NDArray[np.float32], dict[str, str]]:
        from zslbench.data.encoders.pretrained import TEXT_MODEL, TextEncoder  # imports torch
        from zslbench.support.devices import find_device

        encoder = TextEncoder(self.text_model or TEXT_MODEL, find_device(self.device))
        return encoder(texts), encoder.about


def import_data(
    target: Target,
    features: Path,
    labels: Path | None,
    classes: Path | None,
    class_names: Path | None,
    models: Models,
    same_space: bool = False,
    logit_scale: float | None = None,
) -> str:
    if is_numpy(features) and "class_vectors" in (arrays := read_numpy(features)):
        rows, vectors = np.arange(len(arrays["labels"])), arrays["class_vectors"]
        data = Data(arrays["features"], arrays["labels"], vectors, rows[1:], rows[:0], rows[:0])
        data = replace(data, class_names=as_text(arrays["class_names"]), about={"source": features.name})
        data = replace(data, same_space=same_space, logit_scale=logit_scale or data.logit_scale)
        return target.keep_split(data, test=arrays["test"].astype(bool) if "test" in arrays else None)
    table = read_class_table(classes) if classes else None
    named = not features.is_file() and str(features).casefold() in kept_files()
    if named or holds_data(features):  # a data set that gets new class vectors and keeps its split
        data = checked((OnDisk(features) if holds_data(features) else Kept(str(features))).load())
        table = table or ClassTable(list(data.class_names))
        data = described(
            data, table, names.join(data.class_names, table.names, str(classes)), models.encode_text
        )
        return target.keep_split(data) if target.unseen else keep(target.name, data, target.replace)
    examples = labelled_features(features, labels, class_names, table.names if table else ())
    return target.keep_split(assemble(examples, table, models.encode_text, {"source": features.name}))
