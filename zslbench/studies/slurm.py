"""A sweep's jobs as SLURM job arrays. Results come back through the shared results folder alone."""

import getpass
import os
import shutil
import subprocess
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import submitit
import torch

from zslbench.discovery.registry import Registry
from zslbench.errors import ZslbenchError, blamed
from zslbench.results.ledger import Ledger
from zslbench.runs.execute import execute, raise_all
from zslbench.runs.job import Execution, Job, skipping
from zslbench.studies.study import Slurm
from zslbench.studies.sweep import Sweep, SweepRequest
from zslbench.support import progress
from zslbench.support.memory import claim_process

_ARRAY_SIZE = 1000  # SLURM's default limit
_SLOWEST_POLL = 30  # seconds
_FILE_DELAY = 60  # seconds for which a network file system may hide what a node wrote


def planned_here(request: SweepRequest, registry: Registry, shard: str | None) -> Sweep:
    """Plan a sweep on a login node, which need not have the card that its jobs will use."""
    sweep = Sweep(replace(request, device="cpu"), registry, shard)
    sweep.request = request
    return sweep


def submit(sweep: Sweep, at_once: int | None) -> dict[int, Any]:
    """Queue a sweep's unfinished jobs, and return submitit's handle of each by its place.

    Raises:
        ZslbenchError: If there is no SLURM here, or it refuses them.
    """
    sweep.announce()
    jobs = {place: job for place, job in sweep.jobs.items() if not job.finished()}
    if not shutil.which("sbatch"):
        raise ZslbenchError("There is no sbatch here. Use --executor slurm on a cluster's login node.")
    if not jobs:
        return {}
    store, asked = sweep.store, sweep.request.study.slurm
    store.prepare()
    executor = submitit.SlurmExecutor(store.folder.resolve() / "slurm", max_num_timeout=0)
    given = {"partition": asked.partition, "account": asked.account, "gpus_per_node": asked.gpus}
    given |= {"mem": asked.memory_gb and f"{round(1024 * asked.memory_gb)}M", "setup": asked.setup}  # type: ignore[dict-item]
    executor.update_parameters(
        job_name="zslbench",
        time=asked.minutes,
        cpus_per_task=asked.cpus,
        array_parallelism=at_once or _ARRAY_SIZE,
        stderr_to_stdout=True,
        signal_delay_s=10,  # before the time is up, submitit ends the job with a traceback
        additional_parameters=asked.options,
        srun_args=[f"--cpus-per-task={_cpus(asked)}"],  # in SLURM 22.05, srun does not inherit sbatch's
        **{key: value for key, value in given.items() if value},
    )
    places, handles = list(jobs), {}
    for start in range(0, len(places), _ARRAY_SIZE):
        with blamed("SLURM refused the jobs"), executor.batch():
            for place in places[start : start + _ARRAY_SIZE]:
                runs = jobs[place].runs
                for run in runs:
                    Ledger(store).clear(run)
                handles[place] = executor.submit(_on_node, sweep.request, runs[0].request, Path.cwd(), place)
    return handles


def collect(sweep: Sweep, handles: Mapping[int, Any]) -> Execution:
    """Wait until the queue holds none of the handles, and return what the jobs gave. Ctrl-C cancels them."""
    names, pause = {handle.job_id for handle in handles.values()}, 0.5
    try:
        while left := _queued(names):
            progress.report(1 - len(left) / len(names))
            time.sleep(pause := min(1.2 * pause, _SLOWEST_POLL))
    except KeyboardInterrupt:
        subprocess.run(["scancel", *{name.partition("_")[0] for name in names}], check=False)
        raise
    execution, deadline = Execution(skipped=list(sweep.skipped)), time.monotonic() + _FILE_DELAY
    for place, job in sweep.jobs.items():
        handle = handles.get(place)
        while handle and not _ended_in_view(handle) and time.monotonic() < deadline:
            time.sleep(1)
        records = job.finished() or [record for record in job.stored() if record]
        execution.records += [record.model_copy(update={"reused": not handle}) for record in records]
        _add_unfinished(execution, job, handle)
    return execution


def _cpus(asked: Slurm) -> int:
    """The CPUs of each job. sbatch's own name for them, among the other options, overrides `cpus`."""
    options = {key.replace("_", "-"): value for key, value in asked.options.items()}
    return int(options.get("cpus-per-task", asked.cpus))


def _on_node(request: SweepRequest, first_run: str, folder: Path, place: int) -> None:
    """The study is planned again here, so that data sets are read from their files and not sent along."""
    os.chdir(folder)
    claim_process()
    torch.set_num_threads(_cpus(request.study.slurm))
    job = Sweep(request, Registry.discover()).jobs.get(place)
    if not job or job.runs[0].request != first_run:
        raise ZslbenchError("The study's data or presets changed while this job waited. Repeat the sweep.")
    raise_all(execute([job]).failures)


def _queued(names: set[str]) -> set[str]:
    """By squeue, since sacct fails on a cluster that keeps no accounts. A busy controller is asked again."""
    if not names:
        return names
    # Jobs would seem to have ended in a hidden partition without --all, or under a user's SQUEUE_* filters.
    command = ["squeue", "--all", "--noheader", "--array", "--format=%i", f"--user={getpass.getuser()}"]
    unfiltered = {key: value for key, value in os.environ.items() if not key.startswith("SQUEUE_")}
    answer = subprocess.run(command, capture_output=True, text=True, check=False, env=unfiltered)
    return names if answer.returncode else names & set(answer.stdout.split())


def _ended_in_view(handle: Any) -> bool:
    """Whether its last writes show here: submitit's mark of its end, or SLURM's of having ended it."""
    return bool(handle.paths.result_pickle.exists()) or any(
        word in _log(handle) for word in ("CANCELLED", "srun: error")
    )


def _log(handle: Any) -> str:
    path: Path = handle.paths.stdout
    return path.read_text(errors="replace") if path.exists() else ""


def _add_unfinished(execution: Execution, job: Job, handle: Any) -> None:
    """Say why each of a job's runs that has no record has none."""
    ledger = Ledger(job.store)
    for run in job.runs:
        standing = ledger.standing("", run)
        if standing.state == "skipped":
            execution.skipped.append(skipping(run.method, run.protocol, job.tasks, standing.error))
        elif standing.state == "failed":
            execution.failures.append(ZslbenchError(standing.error))
        elif standing.state == "missing":
            message = (
                f"{job.label}: SLURM job {handle.job_id} ended without a result. It may have been cancelled, or "
                f"run out of time or memory; see {handle.paths.stdout}."
            )
            ledger.fail([run], message, _log(handle) or message)
            execution.failures.append(ZslbenchError(message))
