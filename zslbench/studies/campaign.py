"""Carrying out a sweep, or one shard of it, here or on SLURM."""

import re
from dataclasses import replace

from zslbench.discovery.registry import Registry
from zslbench.errors import ZslbenchError
from zslbench.results.ledger import Ledger, Standing
from zslbench.results.record import Record
from zslbench.runs.executor import Execution, execute
from zslbench.studies.sweep import Sweep


class Campaign:
    def __init__(
        self, sweep: Sweep, registry: Registry, shard: str | None = None, on_slurm: bool = False
    ) -> None:
        first, step = _shard(shard)
        self._sweep, self._on_slurm = sweep, on_slurm
        here = replace(sweep, device="cpu") if on_slurm else sweep  # a login node need have no card
        self._whole = here.jobs(registry)
        self._jobs = {place: self._whole[place] for place in range(first, len(self._whole), step)}
        self.store = self._whole[0].job.store

    def standings(self) -> list[Standing]:
        runs = [run for job in self._jobs.values() for run in job.planned.values()]
        return [Ledger(self.store).standing(self._sweep.name, run) for run in runs]

    def records(self) -> list[Record]:
        """The finished runs of the whole study, whichever shard made them."""
        return [record for job in self._whole for record in job.stored().values()]

    def run(self, at_once: int | None = None, isolated: bool = False, wait: bool = True) -> Execution:
        """With `isolated`, a run that crashes its process cannot end the sweep."""
        Ledger(self.store).plan(
            self._sweep.name, [run for job in self._whole for run in job.planned.values()]
        )
        if not self._on_slurm:
            return execute(
                [job.job for job in self._jobs.values()], 1 if at_once is None else at_once, isolated
            )
        from zslbench.studies import slurm

        pending = {place: job for place, job in self._jobs.items() if not job.finished()}
        handles = slurm.submit(self._sweep, pending, at_once)
        return slurm.collect(self._jobs, handles) if wait else Execution()


def _shard(shard: str | None) -> tuple[int, int]:
    """The first place and the step. Shards may be numbered from 1 or from 0, since 0/n is n/n."""
    match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*([1-9]\d{0,8})\s*", shard or "1/1")
    if not match or int(match[1]) > int(match[2]):
        raise ZslbenchError(f"Cannot read the shard '{shard}'. Write i/n, as in 2/4.")
    return (int(match[1]) - 1) % int(match[2]), int(match[2])
