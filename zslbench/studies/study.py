"""A study file: methods x data sets x task orders x settings x seeds."""

import re
from collections.abc import Iterator, Sequence
from importlib.resources import files
from itertools import permutations, product
from math import factorial, prod
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PositiveFloat, PositiveInt

from zslbench.errors import ZslbenchError, listing, unknown
from zslbench.support.arguments import items
from zslbench.support.tomlfile import read_toml

Names = Annotated[list[str], BeforeValidator(items)]
_NAMED_ORDERS = ("given", "reversed", "rotations", "all")


def _several(given: object) -> object:
    return given if isinstance(given, list) else [given]


class Slurm(BaseModel):
    """What each training asks of the cluster."""

    model_config = ConfigDict(extra="forbid")

    minutes: PositiveInt = 240
    cpus: PositiveInt = 1
    gpus: int = Field(default=0, ge=0)
    memory_gb: PositiveFloat | None = None
    partition: str | None = None
    account: str | None = None
    options: dict[str, str | int] = {}  # any other of sbatch's, without the dashes
    setup: list[str] = []  # shell lines to run first, such as `module load`


class Study(BaseModel):
    """A study file. docs/studies.md describes its keys."""

    name: str
    description: str = ""
    methods: Names
    protocols: Names
    datasets: Names = []
    orders: Annotated[list[Any], BeforeValidator(_several), Field(min_length=1)] = ["given"]
    presets: Names = []
    settings: Annotated[list[dict[str, Any]], BeforeValidator(_several)] = []
    seeds: int | str | list[Any] = 0
    calibrate: bool = False
    splits: PositiveInt | None = None
    metrics: Names = []  # for its table and figure; the default is each protocol's ranking metric
    slurm: Slurm = Slurm()
    format_version: Literal[1] = 1

    @classmethod
    def find(cls, given: str | Path) -> Self:
        """A file, or the name of a study that ships. Paths in a file may be relative to it."""
        path, shipped = Path(given).expanduser(), shipped_studies()
        if not path.is_file() and path.suffix.lower() != ".toml":
            if str(given).lower() not in shipped:
                raise unknown("study", str(given), shipped, "For a study of your own, give its .toml file.")
            path = shipped[str(given).lower()]
        study = read_toml(path, cls, name=path.stem)
        for key in ("methods", "protocols", "datasets", "presets"):
            setattr(study, key, [_beside(path.parent, spec) for spec in getattr(study, key)])
        return study

    def grids(self) -> list[dict[str, list[Any]]]:
        """Return each table of settings, with a list of values for every key."""
        grids = [
            {key: v if isinstance(v, list) else [v] for key, v in grid.items()} for grid in self.settings
        ]
        if empty := [key for grid in grids for key, values in grid.items() if not values]:
            raise ZslbenchError(f"The study gives no value for {listing(empty)}.")
        return grids or [{}]

    def points(self) -> Iterator[dict[str, Any]]:
        """Every combination within each table of settings."""
        for grid in self.grids():
            yield from (dict(zip(grid, values, strict=True)) for values in product(*grid.values()))

    def variants(self, tasks: int) -> int:
        """At most how many orders, presets and settings there are together, without listing them."""
        orders = sum(
            factorial(tasks) if order == "all" else tasks if order == "rotations" else 1
            for order in self.orders
        )
        return (
            orders * max(1, len(self.presets)) * sum(prod(map(len, grid.values())) for grid in self.grids())
        )

    def task_orders(self, names: Sequence[str]) -> list[tuple[int, ...]]:
        """Positions in `names`. An order is a word, or lists data sets by name or by number from 1."""
        given, found = tuple(range(len(names))), list[tuple[int, ...]]()
        places = {str(at + 1): at for at in given} | {name.casefold(): at for at, name in enumerate(names)}
        flat = all(isinstance(o, int) or (isinstance(o, str) and o.casefold() in places) for o in self.orders)
        for order in [self.orders] if flat else self.orders:
            if order == "all":
                found += permutations(given)
            elif order == "rotations":
                found += [given[at:] + given[:at] for at in given]
            elif order in ("given", "reversed"):
                found.append(given if order == "given" else given[::-1])
            else:
                keys = [Path(str(part)).name for part in items(order)] or [""]
                if wrong := [key for key in keys if key.casefold() not in places]:
                    remedy = f"An order lists the study's data sets, or is one of {listing(_NAMED_ORDERS)}."
                    raise unknown("task", wrong[0], names, remedy)
                found.append(tuple(places[key.casefold()] for key in keys))
        return list(dict.fromkeys(found))


def shipped_studies() -> dict[str, Path]:
    """Return the files of the studies that ship with zslbench, by name."""
    return {path.stem: path for path in sorted(Path(str(files("zslbench_studies"))).glob("*.toml"))}


def _beside(folder: Path, spec: str) -> str:
    """A spec whose file lies beside the study gets that path. A class, an option or a split may follow the file."""
    file = re.split(r"(?<=\.py):|(?<=\.toml):|(?<=\.mat)\+|@(?=[^@/]*$)", spec)[0]
    return str(folder / spec) if folder != Path() and (folder / file).exists() else spec
