"""Figures quoted from papers. They are never ranked, and never share a table with measured ones."""

from importlib.resources import files
from pathlib import Path

from pydantic import BaseModel

from zslbench.support.tomlfile import read_toml


class Quoted(BaseModel):
    """One published table."""

    source: str
    conditions: str
    protocol: str
    metrics: list[str]
    names: dict[str, str] = {}
    """A row to the method that it is here, where the two differ by more than letter case."""

    figures: dict[str, dict[str, list[float]]]
    """Method to data set to the metrics' values in percent; nan where the source has none."""

    @property
    def datasets(self) -> list[str]:
        return list(dict.fromkeys(name for by_dataset in self.figures.values() for name in by_dataset))


def shipped_folder() -> Path:
    return Path(str(files("zslbench_leaderboards")))


def read_quoted() -> list[Quoted]:
    return [read_toml(path, Quoted) for path in sorted(shipped_folder().glob("*.toml"))]
