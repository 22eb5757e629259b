"""The Method interface, and what a method is handed."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, TypeAlias, TypeVar

from pydantic import BaseModel, ConfigDict

from zslbench import progress

if TYPE_CHECKING:
    import torch

Scorer: TypeAlias = "Callable[[torch.Tensor], torch.Tensor]"
"""Features (m, d) to scores (m, C). Larger is better."""

Samples: TypeAlias = "Mapping[str, tuple[torch.Tensor, torch.Tensor]]"
"""A kind of sample, such as "real" or "generated", to points (n, k) in one space and their labels (n,)."""

Selection = Literal["validation", "revisited", "test"]
K = TypeVar("K")
V = TypeVar("V")


@dataclass(frozen=True)
class Classes:
    """Classes of one task. Seen ones come first, in the order that `fit` saw them."""

    semantics: torch.Tensor  # (C, a) float32, as stored
    seen: torch.Tensor  # (C,) bool
    task: int  # position in the sequence, from 0


@dataclass(frozen=True)
class Train:
    """The training rows of one task."""

    features: torch.Tensor  # (n, d) float32, as stored
    labels: torch.Tensor  # (n,) int64: rows of classes.semantics
    classes: Classes  # the seen classes only

    def read(self, rows: torch.Tensor | slice) -> torch.Tensor:
        """`features[rows]`. The features of a large data set map its file, and this keeps none in memory."""
        return self.features[rows]

    def chunks(self, size: int = 8192) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        """The features and labels in order, so many rows at a time."""
        for start in range(0, len(self.labels), size):
            yield self.read(slice(start, start + size)), self.labels[start : start + size]
            progress.report(min(1, (start + size) / len(self.labels)))


class Settings(BaseModel):
    """Subclass this with typed fields that have defaults; `--set` and presets override them."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


@dataclass(frozen=True)
class Range:
    """The values of a setting that `zslbench tune` tries: whole numbers if the setting is an int."""

    low: float
    high: float
    log: bool = False
    later_tasks: bool = False
    """If true, the setting acts only from the second task on, so one task cannot tune it."""


class Cache(dict[K, V]):
    """Results that a method could compute again, kept from one evaluation to the next.

    Scorers are built on a copy of the method. All copies share a Cache, and it is not counted as
    state, so `fit` must not read it.
    """

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


class Method(ABC):
    """A zero-shot learner. Only `fit` and `scorer` are required."""

    lifelong: ClassVar[bool] = False
    """If true, one instance is fitted to every task in turn. Otherwise each task gets its own."""

    presets: ClassVar[Mapping[str, Mapping[str, object]]] = {}
    """Named overrides of `settings`."""

    search_space: ClassVar[Mapping[str, Range | Sequence[object]]] = {}
    """For `zslbench tune`: settings, each with a Range or a list of choices."""

    selection: ClassVar[Selection] = "validation"
    """Declare "test" if any setting was chosen on test data; such runs are ranked apart."""

    settings: Settings = Settings()
    """The defaults on the class, the resolved settings on an instance."""

    device: torch.device

    @classmethod
    def create(cls, settings: Settings, device: torch.device) -> Self:
        """An instance whose `__init__`, which takes no arguments, can already read both values."""
        method = cls.__new__(cls)
        method.settings, method.device = settings, device
        cls.__init__(method)
        return method

    @abstractmethod
    def fit(self, train: Train) -> None:
        """Learn one task. The tensors are on `self.device`."""

    @abstractmethod
    def scorer(self, classes: Classes) -> Scorer:
        """A function that scores rows against `classes`, each row independently of the others."""

    def retrieval_scorer(self, classes: Classes) -> Scorer:
        """Like `scorer`, for ranking the rows of each column."""
        return self.scorer(classes)

    def diagnostics(self) -> Mapping[str, float]:
        """Figures about the latest `fit`, to be kept in the run's record."""
        return {}

    def samples(self, train: Train) -> Samples:
        """Points for the report to draw, given a few rows of a few classes of the latest task."""
        return {}
