"""The Protocol interface: what is scored, against which classes, by which metrics."""

import re
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from zslbench.support.tomlfile import read_toml

_K = r"@[1-9]\d{0,5}"
_GENERALISED = ("u|s|H|ausuc", "u, s, H and ausuc")
_METRICS = {
    "zsl": (f"top1|hit{_K}", "top1 and hit@K"),
    "retrieval": (f"map|map{_K}|precision{_K}", "map, map@K and precision@K"),
    "gzsl": _GENERALISED,
    "lifelong": _GENERALISED,
}


class Protocol(BaseModel):
    """An evaluation, usually read from a TOML file with these keys."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str = Field(min_length=1)
    version: int = Field(default=1, ge=1)
    description: str = ""
    kind: Literal["zsl", "retrieval", "gzsl", "lifelong"]
    metrics: tuple[str, ...] = Field(min_length=1)
    rank_by: str = ""
    """The metric that orders the board, and whose forgetting is measured. Defaults to the first."""

    candidates: Literal["own-task", "all-tasks"] = "own-task"
    """Lifelong only: whether a test row competes among its own task's classes or all so far."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        pattern, offered = _METRICS[self.kind]
        for metric in self.metrics:
            if not re.fullmatch(pattern, metric):
                raise ValueError(f"kind '{self.kind}' has no metric '{metric}'; it has {offered}")
        if self.main_metric not in self.metrics:
            raise ValueError(f"rank_by is '{self.rank_by}', which is not among the metrics")
        if self.candidates == "all-tasks" and self.kind != "lifelong":
            raise ValueError("candidates = 'all-tasks' needs kind = 'lifelong'")
        return self

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a protocol file. Its name defaults to the file's."""
        return read_toml(path, cls, name=path.stem)

    @property
    def main_metric(self) -> str:
        return self.rank_by or self.metrics[0]

    @property
    def generalised(self) -> bool:
        """Whether seen classes are tested too."""
        return self.kind in ("gzsl", "lifelong")

    @property
    def fingerprint(self) -> str:
        """Equal for protocols whose results can be compared."""
        return self.model_dump_json(exclude={"description"})
