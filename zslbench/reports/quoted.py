"""Figures quoted from papers. They are never ranked, and always stand apart from measured ones."""

from importlib.resources import files
from math import nan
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
        """The data sets' names, in the order in which they first occur."""
        return list(dict.fromkeys(name for by_dataset in self.figures.values() for name in by_dataset))

    def figure(self, method: str, dataset: str, metric: str) -> float:
        """One row's figure for a data set, named in any letter case; nan if the table has none."""
        for name, values in self.figures[method].items():
            if name.casefold() == dataset.casefold() and metric in self.metrics:
                return values[self.metrics.index(metric)]
        return nan


def shipped_folder() -> Path:
    """Where the quoted tables and the reference runs are installed."""
    return Path(str(files("zslbench_leaderboards")))


def read_quoted() -> list[Quoted]:
    """Every published table that ships with zslbench."""
    return [read_toml(path, Quoted) for path in sorted(shipped_folder().glob("*.toml"))]
