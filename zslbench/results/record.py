"""The record of one run, as stored."""

from math import nan
from typing import Any, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, model_validator

from zslbench.method import Selection
from zslbench.protocol import Protocol

FORMAT_VERSION = 1
Scores = dict[str, dict[str, float]]
"""Data set to metric to percent."""


class DataStamp(BaseModel):
    name: str
    digest: str
    notes: list[str]
    published: bool = False  # whether these are a standard benchmark's own files


class Tuning(BaseModel):
    """How `zslbench tune` chose a preset."""

    selection: Selection
    protocol: str
    datasets: list[str]
    marks: list[str]  # which recognise those data sets under other names
    trials: int
    folds: int
    seed: int
    score: float


class Stage(BaseModel):
    """The results after learning one more task."""

    scores: Scores
    diagnostics: dict[str, float | None]

    def by_task(self, metric: str) -> list[float]:
        return [scores.get(metric, nan) for scores in self.scores.values()]


class Record(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    format_version: Literal[1] = 1
    id: str = Field(pattern=r"^[\w-]+$")
    created: AwareDatetime
    method: str
    origin: str
    source: str
    lifelong: bool
    external: bool = False
    preset: str | None = None
    overrides: dict[str, Any] = {}
    settings: dict[str, Any]
    selection: Selection
    tuning: Tuning | None = None
    calibrated: bool = False
    protocol: str
    protocol_definition: Protocol
    datasets: list[DataStamp] = Field(min_length=1)
    seed: int
    scores: Scores
    mean: dict[str, float]
    stages: list[Stage]
    seconds: float
    state_bytes: int
    warnings: list[str]
    environment: dict[str, str]
    reference: bool = Field(default=False, exclude=True)  # whether it ships with zslbench
    # These two say what a command did, and are not stored.
    reused: bool = False
    model: str | None = None

    @model_validator(mode="after")
    def _complete(self) -> "Record":
        tables = [self.mean, *(self.scores.get(dataset.name, {}) for dataset in self.datasets)]
        if any(metric not in table for table in tables for metric in self.protocol_definition.metrics):
            raise ValueError("some scores are missing")
        if [len(stage.scores) for stage in self.stages] != [*range(1, len(self.datasets) + 1)]:
            raise ValueError("some stages are missing")
        return self

    def reused_as(self, names: list[str]) -> "Record":
        """This record for a request that calls the same data by these names."""
        renamed = {dataset.name: name for dataset, name in zip(self.datasets, names, strict=True)}

        def rekeyed(scores: Scores) -> Scores:
            return {renamed[name]: values for name, values in scores.items()}

        changes = {
            "datasets": [
                dataset.model_copy(update={"name": renamed[dataset.name]}) for dataset in self.datasets
            ],
            "scores": rekeyed(self.scores),
            "stages": [stage.model_copy(update={"scores": rekeyed(stage.scores)}) for stage in self.stages],
            "reused": True,
        }
        return self.model_copy(update=changes)
