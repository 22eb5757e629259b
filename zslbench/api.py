"""The commands as Python functions that give pandas frames."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from zslbench.discovery.registry import Registry
from zslbench.reports.leaderboard import Report, View, existing_store, read_leaderboard

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from zslbench.data.finding import DatasetSpec
    from zslbench.discovery.lookup import MethodSpec, ProtocolSpec
    from zslbench.results.record import Record


def run(
    method: MethodSpec | Sequence[MethodSpec],
    protocol: ProtocolSpec | Sequence[ProtocolSpec],
    dataset: DatasetSpec | Sequence[DatasetSpec] | None = None,
    *,
    seeds: int | str | Iterable[int] = 0,
    preset: str | None = None,
    settings: Mapping[str, object] | None = None,
    device: str | None = None,
    jobs: int = 1,
    results: str | Path | None = None,
    save_model: bool | str | Path = False,
    calibrate: bool = False,
    progress: bool = True,
) -> pd.DataFrame:
    """Do what `zslbench run` does, and return one row for each run.

    Methods, protocols and data sets may also be given as objects. The columns are the keys of a
    record, with `dataset` and a column for each metric in `mean`. If a run fails, the others
    finish and are saved before ZslbenchError is raised.
    """
    from zslbench.runs.executor import execute
    from zslbench.runs.plan import Request, plan

    request = Request(
        method, protocol, dataset, seeds, preset, settings or {}, device, results, save_model, calibrate
    )
    with _working(progress) as registry:
        execution = execute(plan(request, registry), jobs)
    execution.check()
    return _frame(execution.records)


def tune(
    method: MethodSpec | Sequence[MethodSpec],
    protocol: ProtocolSpec,
    dataset: DatasetSpec | Sequence[DatasetSpec] | None = None,
    *,
    trials: int = 20,
    folds: int = 3,
    seed: int = 0,
    select: Literal["validation", "test"] = "validation",
    revisit: bool = False,
    name: str | None = None,
    preset: str | None = None,
    settings: Mapping[str, object] | None = None,
    device: str | None = None,
    jobs: int = 1,
    results: str | Path | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Do what `zslbench tune` does, and return a row for each preset file. `run` takes its `preset` or `path`."""
    from zslbench.runs.executor import raise_all
    from zslbench.runs.plan import Request
    from zslbench.tuning import search as tuning

    request = Request(method, protocol, dataset, seed, preset, settings or {}, device, results)
    budget = tuning.Budget(trials, folds, seed, select, revisit, name)
    with _working(progress) as registry:
        tuned, failures = tuning.tune(request, budget, registry, jobs)
    raise_all(failures)
    return pd.DataFrame(found.flat() for found in tuned)


def sweep(
    study: str | Path,
    dataset: DatasetSpec | Sequence[DatasetSpec] | None = None,
    *,
    seeds: int | str | Iterable[int] | None = None,
    preset: str | None = None,
    device: str | None = None,
    jobs: int | None = None,
    shard: str | None = None,
    executor: Literal["local", "slurm"] = "local",
    results: str | Path | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Do what `zslbench sweep` does, and return rows like those of `run`."""
    from zslbench.reports.tables.summary import write_summary
    from zslbench.studies.campaign import Campaign
    from zslbench.studies.study import Study
    from zslbench.studies.sweep import Sweep

    with _working(progress) as registry:
        asked = Sweep(Study.find(study), dataset, seeds, preset, device, results)
        campaign = Campaign(asked, registry, shard, executor == "slurm")
        execution = campaign.run(jobs)
    write_summary(asked.name, asked.study, campaign.records(), campaign.store)
    execution.check()
    return _frame(execution.records)


def status(results: str | Path | None = None) -> pd.DataFrame:
    """A row for each run that a sweep planned or that failed, with its `state`."""
    from zslbench.results.ledger import Ledger

    standings, faults = Ledger(existing_store(results)).all()
    _warn(faults)
    return pd.DataFrame(standing.flat() for standing in standings)


def leaderboard(
    results: str | Path | None = None,
    *,
    protocol: str | Sequence[str] | None = None,
    dataset: str | Sequence[str] | None = None,
    method: str | Sequence[str] | None = None,
    quoted: bool = False,
    reference: bool = False,
) -> pd.DataFrame:
    """The rows of `zslbench leaderboard`. Its notes, such as what is hidden, are in `attrs["notes"]`."""
    report = _report(View(results, protocol, dataset, method, quoted, reference))
    frame = pd.DataFrame(report.flat_rows())
    frame.attrs["notes"] = report.all_notes()
    return frame


def compare(
    a: str,
    b: str,
    results: str | Path | None = None,
    *,
    protocol: str | Sequence[str] | None = None,
    dataset: str | Sequence[str] | None = None,
    reference: bool = False,
) -> pd.DataFrame:
    """Do what `zslbench compare` does, and return a row for each board and metric."""
    from zslbench.reports.comparison import comparisons

    found = comparisons(_report(View(results, protocol, dataset, reference=reference)), a, b)
    return pd.DataFrame(row for comparison in found for row in comparison.flat())


def plot(
    results: str | Path | None = None,
    *,
    protocol: str | Sequence[str] | None = None,
    dataset: str | Sequence[str] | None = None,
    method: str | Sequence[str] | None = None,
    reference: bool = False,
    out: str | Path | None = None,
    format: Literal["png", "pdf", "svg"] = "png",
    images: str | Path = ".",
) -> list[Path]:
    """Do what `zslbench plot` does, and return the files."""
    from zslbench.reports.figures.drawing import write_figures

    report = read_leaderboard(View(results, protocol, dataset, method, reference=reference))
    written = write_figures(report, Path(out) if out else None, format, Path(images))
    _warn(report.faults)
    return written


def predict(
    model: str | Path,
    inputs: str | Path | NDArray[Any] | Sequence[str | Path],
    *,
    top: int = 5,
    classes: str | Path | None = None,
    add_classes: Mapping[str, str] | None = None,
    among: Literal["all", "unseen"] = "all",
    task: str | None = None,
    method: MethodSpec | None = None,
    device: str | None = None,
) -> pd.DataFrame:
    """Do what `zslbench predict` does, also for an array. There is a row for each input and rank."""
    from zslbench.prediction import answers as models

    given = [inputs] if isinstance(inputs, str | Path | np.ndarray) else inputs
    paths = [Path(item) if isinstance(item, str) else item for item in given]
    table, described = Path(classes) if classes else None, list((add_classes or {}).items())
    question = models.Question(Path(model), paths, top, table, described, among, task, method, device)
    return pd.DataFrame(models.predict(question, warnings.warn), columns=list(models.Answer._fields))


def score(
    scores: str | Path,
    dataset: DatasetSpec,
    protocol: ProtocolSpec | Sequence[ProtocolSpec],
    *,
    name: str | None = None,
    seed: int = 0,
    chosen_on_test: bool = False,
    results: str | Path | None = None,
) -> pd.DataFrame:
    """Do what `zslbench score` does, and return rows like those of `run`."""
    from zslbench.runs.external import Submission, judge

    return _frame(judge(Submission(Path(scores), dataset, protocol, name, seed, chosen_on_test, results)))


def plugins() -> pd.DataFrame:
    """The rows of `zslbench list`."""
    registry = Registry.discover()
    _warn(registry.problems())
    return pd.DataFrame(
        {"kind": kind, "name": entry.name, "summary": entry.summary, "package": package}
        for kind, entry, package in registry.offers
    )


@contextmanager
def _working(progress: bool) -> Iterator[Registry]:
    from zslbench.reports.tables.terminal import progress_bar

    registry = Registry.discover()
    _warn(registry.broken)
    with progress_bar(shown=progress):
        yield registry


def _report(view: View) -> Report:
    report = read_leaderboard(view)
    _warn(report.faults)
    return report


def _frame(records: list[Record]) -> pd.DataFrame:
    _warn(warning for record in records for warning in record.warnings)
    return pd.DataFrame(
        {"method": record.method, "protocol": record.protocol, "dataset": ",".join(record.scores)}
        | {"seed": record.seed, **record.mean, **record.model_dump()}
        for record in records
    )


def _warn(messages: Iterable[str]) -> None:
    for message in dict.fromkeys(messages):
        warnings.warn(message, stacklevel=3)
