"""Groups records into boards of comparable runs, with a row for each method and its settings."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import fsum, sqrt
from typing import NamedTuple, TypeVar

from zslbench.errors import listing
from zslbench.protocol import Protocol
from zslbench.results.record import DataStamp, Record

T = TypeVar("T")
_SELECTIONS = {
    "test": " (oracle: settings chosen on test data)",
    "revisited": " (revisited: settings chosen with later tasks at hand)",
}


class Spread(NamedTuple):
    """Over seeds. One seed has no standard deviation."""

    mean: float
    std: float | None

    @classmethod
    def of(cls, values: Sequence[float]) -> "Spread":
        if len(values) == 1:
            return cls(values[0], None)
        mean = values[0] + fsum(value - values[0] for value in values) / len(values)
        return cls(mean, sqrt(fsum((value - mean) ** 2 for value in values) / (len(values) - 1)))


@dataclass
class Row:
    method: str
    preset: str | None
    overrides: str
    seeds: int
    metrics: dict[str, Spread]
    by_task: list[Spread]  # of the main metric
    seconds: float
    state_bytes: int
    separate_models: bool
    external: bool
    runs: list[Record]  # by seed
    rank: int = 0

    @property
    def first(self) -> Record:
        return self.runs[0]

    @property
    def label(self) -> str:
        kind = "external" if self.external else "reference" * self.first.reference
        return labelled(self.method, self.preset, self.overrides, self.first.calibrated, kind)


@dataclass
class Board:
    protocol: Protocol
    datasets: list[DataStamp]
    selection: str
    rows: list[Row]
    notes: list[str]

    @property
    def names(self) -> list[str]:
        return [dataset.name for dataset in self.datasets]

    @property
    def caveat(self) -> str:
        return _SELECTIONS.get(self.selection, "")

    @property
    def title(self) -> str:
        return f"{self.protocol.name} v{self.protocol.version} on {', '.join(self.names)}{self.caveat}"


def changes(overrides: Mapping[str, object]) -> str:
    return " ".join(f"{key}={value}" for key, value in overrides.items())


def labelled(method: str, preset: str | None, overrides: str, calibrated: bool, kind: str = "") -> str:
    variant = " ".join(filter(None, (preset, overrides, "calibrated" * calibrated, kind)))
    return f"{method} ({variant})" if variant else method


def make_boards(records: Iterable[Record]) -> list[Board]:
    def conditions(record: Record) -> Hashable:
        digests = tuple(dataset.digest for dataset in record.datasets)
        return record.protocol_definition.fingerprint, digests, record.selection

    oldest_first = sorted(records, key=lambda record: record.created)
    boards = [_board(group) for group in grouped(oldest_first, conditions)]
    boards.sort(key=lambda b: (b.protocol.name, b.names, b.selection != "validation"))
    for alike in grouped(boards, lambda b: (b.protocol.name, tuple(b.names), b.selection)):
        for board in alike if len(alike) > 1 else ():
            board.notes.append(
                "Ranked apart from runs under the same names whose data contents or protocol differ. "
                f"This board's data: {listing(dataset.digest[:8] for dataset in board.datasets)}."
            )
    return boards


def _board(records: list[Record]) -> Board:
    latest, notes, rows = records[-1], [], []
    methods = grouped(records, lambda record: (record.method, record.origin, record.reference))
    namesakes = Counter(name for name, _ in {(runs[0].method, runs[0].origin) for runs in methods})
    for runs in methods:
        newest = runs[-1]
        name = newest.method if namesakes[newest.method] == 1 else f"{newest.origin}:{newest.method}"
        current = [run for run in runs if run.source == newest.source]
        if hidden := len(runs) - len(current):
            notes.append(
                f"Hidden: {hidden} run(s) of {name} made with older code. Run them again to rank them."
            )
        if newest.external:
            last = list({run.seed: run for run in current}.values())
            if replaced := len(current) - len(last):
                notes.append(f"Hidden: {replaced} earlier set(s) of scores of {name} for the same seed.")
            notes.append(
                "External scores were made by other code, so what it saw and tuned on is not checked."
            )
            current = last
        variants = grouped(current, lambda run: (repr(sorted(run.settings.items())), run.calibrated))
        rows += [_row(name, seeds) for seeds in variants]
        notes += [warning for run in current for warning in run.warnings]
        if len({repr(sorted(seeds[0].settings.items())) for seeds in variants}) > 1:
            notes.append(
                "Each setting of a method has its own row. To pick one by these scores is to tune on test."
            )

    metric = latest.protocol_definition.main_metric
    rows.sort(key=lambda row: (-row.metrics[metric].mean, row.method))
    first_with: dict[float, int] = {}
    for place, row in enumerate(rows, start=1):
        row.rank = first_with.setdefault(round(row.metrics[metric].mean, 9), place)
    if any(row.first.calibrated for row in rows):
        notes.append(
            "Calibrated rows take an offset off the seen classes' scores, chosen on validation data."
        )
    budgets = {(tuning.trials, tuning.folds) for row in rows if (tuning := row.first.tuning)}
    if len(budgets) > 1:
        spent = (f"{row.method} {t.trials} x {t.folds}" for row in rows if (t := row.first.tuning))
        notes.append(f"Tuned with unequal budgets (trials x folds): {listing(dict.fromkeys(spent))}.")
    notes += [note for dataset in latest.datasets for note in dataset.notes]
    return Board(
        latest.protocol_definition, latest.datasets, latest.selection, rows, list(dict.fromkeys(notes))
    )


def _row(name: str, runs: list[Record]) -> Row:
    latest, metric = runs[-1], runs[-1].protocol_definition.main_metric
    by_task = zip(*([run.scores[d.name][metric] for d in run.datasets] for run in runs), strict=True)
    shared = [key for key in latest.mean if all(key in run.mean for run in runs)]
    return Row(
        method=name,
        preset=latest.preset,
        overrides=changes(latest.overrides),
        seeds=len(runs),
        metrics={key: Spread.of([run.mean[key] for run in runs]) for key in shared},
        by_task=[Spread.of(values) for values in by_task],
        seconds=Spread.of([run.seconds for run in runs]).mean,
        state_bytes=max(run.state_bytes for run in runs),
        separate_models=len(latest.datasets) > 1 and not latest.lifelong,
        external=latest.external,
        runs=sorted(runs, key=lambda run: run.seed),
    )


def grouped(values: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for value in values:
        groups[key(value)].append(value)
    return list(groups.values())
