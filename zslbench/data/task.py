"""A data set after loading: checked, in fixed types, and identified by its contents."""

import hashlib
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from zslbench.data.checks import Digest, checked, oddities
from zslbench.data.splits import holdout
from zslbench.data.storage import StoredData
from zslbench.dataset import Data, Dataset
from zslbench.errors import ZslbenchError, blamed


@dataclass(frozen=True, eq=False)
class Task:
    name: str
    data: Data
    seen: NDArray[np.int64]
    unseen: NDArray[np.int64]
    digest: str
    preset: str
    notes: tuple[str, ...]

    @classmethod
    def load(cls, dataset: Dataset) -> Self:
        name = dataset.name or type(dataset).__name__
        with blamed(f"Data set '{name}'"):
            data = dataset.load()
            if not (digest := data.digest if isinstance(data, StoredData) else ""):
                digest = Digest.of(data := checked(data))
        seen, unseen = np.unique(data.labels[data.trainval]), np.unique(data.labels[data.test_unseen])
        said = [f"{name}: {note}" for note in (data.about.get("note"), *oddities(data)) if note]
        return cls(
            name, data, seen, unseen, digest, dataset.preset, tuple(filter(None, [dataset.note, *said]))
        )

    def validation(self, fold: int, with_seen: bool = True) -> Self:
        """A stand-in whose three splits are all cut from the training rows."""
        data = self.data
        with blamed(f"Data set '{self.name}'"):
            train, seen, unseen = (data.trainval[part] for part in holdout(data.labels[data.trainval], fold))
            if with_seen and not len(seen):
                raise ZslbenchError("Validation needs seen classes with more than one training row.")
        return replace(
            self,
            data=replace(data, trainval=train, test_seen=seen, test_unseen=unseen),
            seen=np.unique(data.labels[train]),
            unseen=np.unique(data.labels[unseen]),
        )

    def training_mark(self) -> str:
        """Recognises this task by its seen classes and training labels, whatever its name and test rows."""
        arrays = self.data.semantics[self.seen], self.columns(self.data.trainval, self.seen)
        return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16]

    def classes(self, with_seen: bool) -> NDArray[np.int64]:
        """The labels of the candidate classes, in the order that a method gets them."""
        return np.concatenate([self.seen, self.unseen]) if with_seen else self.unseen

    def test_rows(self, with_seen: bool) -> NDArray[np.int64]:
        data = self.data
        return np.concatenate([data.test_seen, data.test_unseen]) if with_seen else data.test_unseen

    def columns(self, rows: NDArray[np.int64], classes: NDArray[np.int64]) -> NDArray[np.int64]:
        """Where in `classes` each row's label stands."""
        column = np.full(len(self.data.semantics), -1)
        column[classes] = np.arange(len(classes))
        return np.asarray(column[self.data.labels[rows]], dtype=np.int64)
