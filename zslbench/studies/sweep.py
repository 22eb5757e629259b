"""A study laid out as jobs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from zslbench.data.finding import DatasetSpec
from zslbench.discovery.registry import Registry
from zslbench.errors import ZslbenchError, unknown
from zslbench.runs.job import LoadedJob, load_jobs
from zslbench.runs.plan import Request, lay_out, look_up
from zslbench.studies.study import Study
from zslbench.support.arguments import items, seed_list

MOST_JOBS = 100_000


@dataclass(frozen=True)
class Sweep:
    """A study, with the options that replace parts of it. None keeps the study's, or the configured default."""

    study: Study
    dataset: DatasetSpec | Sequence[DatasetSpec] | None = None
    seeds: int | str | Iterable[int] | None = None
    preset: str | None = None
    device: str | None = None
    results: str | Path | None = None

    @property
    def name(self) -> str:
        """Runs of one study on other data, or at another preset, are kept track of apart."""
        datasets = [getattr(spec, "name", None) or Path(str(spec)).name for spec in items(self.dataset or ())]
        return " ".join(filter(None, [self.study.name, ",".join(datasets), self.preset]))

    def jobs(self, registry: Registry) -> list[LoadedJob]:
        """In an order that depends on the study alone, and each run once."""
        study = self.study.model_copy(update={"presets": items(self.preset)} if self.preset else {})
        seeds = seed_list(study.seeds if self.seeds is None else self.seeds)
        keys = dict.fromkeys(key for grid in study.grids() for key in grid)
        request = Request(
            study.methods, study.protocols, self.dataset or study.datasets or None, seeds, None, keys
        )
        request = replace(request, device=self.device, results=self.results, calibrate=study.calibrate)
        chosen = look_up(request, registry)
        offered = {metric for protocol in chosen.protocols for metric in protocol.metrics}
        if wrong := [metric for metric in study.metrics if metric not in offered]:
            raise unknown("metric", wrong[0], offered)
        sequences = {tasks for protocol in chosen.protocols for tasks in chosen.sequences(protocol)}
        if study.variants(len(chosen.tasks)) * len(chosen.methods) * len(sequences) * len(seeds) > MOST_JOBS:
            raise ZslbenchError(f"The study has more than {MOST_JOBS:,} trainings. Divide it.")
        presets: list[str | None] = [*study.presets] or [None]
        jobs = [
            job
            for order in study.task_orders([task.name for task in chosen.tasks])
            for preset in presets
            for point in study.points()
            for job in lay_out(
                replace(request, preset=preset, settings=point),
                replace(chosen, tasks=tuple(chosen.tasks[at] for at in order)),
            )
        ]
        distinct: dict[tuple[str, ...], LoadedJob] = {}  # a method may lack a setting, and ignore its values
        for job in load_jobs(jobs):
            distinct.setdefault(tuple(run.id for run in job.planned.values()), job)
        return list(distinct.values())
