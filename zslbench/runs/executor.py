"""Runs jobs on this machine. One that fails keeps its traceback and lets the others go on."""

import traceback
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

from zslbench.errors import ZslbenchError
from zslbench.results.ledger import Ledger
from zslbench.results.record import Record
from zslbench.runs.job import Job, load_jobs
from zslbench.runs.workers import Work, perform


@dataclass
class Execution:
    records: list[Record] = field(default_factory=list)
    failures: list[ZslbenchError] = field(default_factory=list)

    def check(self) -> None:
        kept = [f"The {len(self.records)} other run(s) finished and are saved."] if self.records else []
        raise_all(self.failures, kept)


def raise_all(failures: Sequence[ZslbenchError], more: Iterable[str] = ()) -> None:
    if failures:
        raise ZslbenchError("\n".join([*dict.fromkeys(map(str, failures)), *more])) from failures[0]


def execute(jobs: Sequence[Job], processes: int = 1, isolated: bool = False) -> Execution:
    """Records come back in the order of the jobs."""
    loaded, failures = list(load_jobs(jobs)), []
    records = {index: finished for index, job in enumerate(loaded) if (finished := job.finished())}
    pending = {
        i: Work(job.label, job.rows, partial(_run, job)) for i, job in enumerate(jobs) if i not in records
    }

    def failed(index: int, error: ZslbenchError) -> None:
        failures.append(error)
        trace = "".join(traceback.format_exception(error))
        Ledger(jobs[index].store).fail(loaded[index].planned.values(), str(error), trace)

    if pending:
        jobs[0].store.prepare()
        records |= perform(pending, processes, jobs[0].device, failed, isolated)
    return Execution([record for index in sorted(records) for record in records[index]], failures)


def _run(job: Job) -> list[Record]:
    # Loaded again: its file may have been edited since the plan, or another's modules imported.
    return next(load_jobs([job])).run()
