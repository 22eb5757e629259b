"""A study laid out as jobs, and carried out."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from zslbench.data.finding import DatasetSpec
from zslbench.discovery.registry import Registry
from zslbench.errors import ZslbenchError, unknown
from zslbench.results.ledger import Ledger, Standing
from zslbench.results.record import Record
from zslbench.runs.execute import execute
from zslbench.runs.job import Execution, Job
from zslbench.runs.plan import Plan, Request
from zslbench.studies.study import Study
from zslbench.support.arguments import items

MOST_JOBS = 100_000


@dataclass(frozen=True)
class SweepRequest:
    """A study, with the options that replace parts of it. None keeps the study's, or the configured default."""

    study: Study
    dataset: DatasetSpec | Sequence[DatasetSpec] | None = None
    seeds: int | str | Iterable[int] | None = None
    preset: str | None = None
    device: str | None = None
    results: str | Path | None = None
    splits: int | None = None

    @property
    def name(self) -> str:
        """What its runs are kept track of under. Other data, or another preset, makes another name."""
        datasets = [getattr(spec, "name", None) or Path(str(spec)).name for spec in items(self.dataset or ())]
        splits = f"{self.splits} splits" if self.splits else ""
        return " ".join(filter(None, [self.study.name, ",".join(datasets), self.preset, splits]))


class Sweep:
    """A study's jobs, in an order that depends on the study alone.

    Args:
        request: The study and its options.
        registry: The installed plugins.
        shard: "i/n", to carry out only the ith of n parts.

    Attributes:
        jobs: This shard's jobs, by their places among all.
        skipped: A sentence on each combination that cannot run.

    Raises:
        ZslbenchError: If anything in the study is unknown or wrong, or it is too large.
    """

    def __init__(self, request: SweepRequest, registry: Registry, shard: str | None = None) -> None:
        first, step = _shard(shard)
        study = request.study
        if request.preset:
            study = study.model_copy(update={"presets": items(request.preset)})
        whole = Request(
            method=study.methods,
            protocol=study.protocols,
            dataset=request.dataset or study.datasets or None,
            seeds=study.seeds if request.seeds is None else request.seeds,
            settings=dict.fromkeys(key for grid in study.grids() for key in grid),
            device=request.device,
            results=request.results,
            calibrate=study.calibrate,
            splits=request.splits or study.splits,
        )
        plan = Plan(whole, registry)
        self.request, self._all_jobs = request, _jobs(study, plan)
        self.store, self.skipped = plan.store, list(plan.skipped)
        self.jobs = {place: self._all_jobs[place] for place in range(first, len(self._all_jobs), step)}

    def standings(self) -> list[Standing]:
        """Return how each of this shard's runs stands."""
        runs = [run for job in self.jobs.values() for run in job.runs]
        return [Ledger(self.store).standing(self.request.name, run) for run in runs]

    def records(self) -> list[Record]:
        """Return the finished runs of the whole study, whichever shard made them."""
        return [record for job in self._all_jobs for record in job.stored() if record]

    def announce(self) -> None:
        """Keep the list of all its runs, for `zslbench status`."""
        Ledger(self.store).plan(self.request.name, [run for job in self._all_jobs for run in job.runs])

    def run(self, at_once: int | None = None, isolated: bool = False) -> Execution:
        """Carry out this shard on this machine. With `isolated`, a run that crashes cannot end the sweep."""
        self.announce()
        return execute(list(self.jobs.values()), 1 if at_once is None else at_once, isolated, self.skipped)


def _jobs(study: Study, plan: Plan) -> list[Job]:
    """Each run once, since a method may lack a setting and ignore its values."""
    offered = {metric for _, protocol in plan.protocols for metric in protocol.metrics}
    if wrong := [metric for metric in study.metrics if metric not in offered]:
        raise unknown("metric", wrong[0], offered)
    sequences = {tasks for _, protocol in plan.protocols for tasks in plan.sequences(protocol, plan.tasks)}
    if study.variants(len(plan.tasks)) * len(plan.methods) * len(sequences) * len(plan.seeds) > MOST_JOBS:
        raise ZslbenchError(f"The study has more than {MOST_JOBS:,} trainings. Divide it.")
    presets: list[str | None] = [*study.presets] or [None]
    jobs = [
        job
        for order in study.task_orders([task.name for task in plan.tasks])
        for preset in presets
        for point in study.points()
        for job in plan.variant([plan.tasks[position] for position in order], preset, point)
    ]
    plan.check(jobs)
    distinct: dict[tuple[str, ...], Job] = {}
    for job in jobs:
        distinct.setdefault(tuple(run.id for run in job.runs), job)
    return list(distinct.values())


def _shard(shard: str | None) -> tuple[int, int]:
    """The first place and the step. Shards may be numbered from 1 or from 0, since 0/n is n/n."""
    match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*([1-9]\d{0,8})\s*", shard or "1/1")
    if not match or int(match[1]) > int(match[2]):
        raise ZslbenchError(f"Cannot read the shard '{shard}'. Write i/n, as in 2/4.")
    return (int(match[1]) - 1) % int(match[2]), int(match[2])
