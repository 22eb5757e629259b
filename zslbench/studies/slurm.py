"""A sweep's jobs as SLURM job arrays. Results come back through the shared results folder alone."""

import getpass
import os
import shutil
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import submitit
import torch

from zslbench.discovery.registry import Registry
from zslbench.errors import ZslbenchError, blamed
from zslbench.results.ledger import Ledger
from zslbench.runs.executor import Execution, execute
from zslbench.runs.job import LoadedJob
from zslbench.studies.study import Slurm
from zslbench.studies.sweep import Sweep
from zslbench.support import progress

_ARRAY_SIZE = 1000  # SLURM's default limit
_SLOWEST_POLL = 30  # seconds
_FILE_DELAY = 60  # seconds for which a network file system may hide what a node wrote


def submit(sweep: Sweep, jobs: Mapping[int, LoadedJob], at_once: int | None) -> dict[int, Any]:
    """Queue these of the sweep's jobs, and return submitit's handle of each."""
    if not shutil.which("sbatch"):
        raise ZslbenchError("There is no sbatch here. Use --executor slurm on a cluster's login node.")
    if not jobs:
        return {}
    store, asked = next(iter(jobs.values())).job.store, sweep.study.slurm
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
                runs = list(jobs[place].planned.values())
                for run in runs:
                    Ledger(store).clear(run)
                handles[place] = executor.submit(_on_node, sweep, runs[0].request, Path.cwd(), place)
    return handles


def collect(jobs: Mapping[int, LoadedJob], handles: Mapping[int, Any]) -> Execution:
    """Wait until the queue holds none of the handles. Ctrl-C cancels them."""
    names, pause = {handle.job_id for handle in handles.values()}, 0.5
    try:
        while left := _queued(names):
            progress.report(1 - len(left) / len(names))
            time.sleep(pause := min(1.2 * pause, _SLOWEST_POLL))
    except KeyboardInterrupt:
        subprocess.run(["scancel", *{name.partition("_")[0] for name in names}], check=False)
        raise
    execution, deadline = Execution(), time.monotonic() + _FILE_DELAY
    for place, job in jobs.items():
        handle = handles.get(place)
        while handle and not _ended_in_view(handle) and time.monotonic() < deadline:
            time.sleep(1)
        if records := job.finished():
            execution.records += [record.model_copy(update={"reused": not handle}) for record in records]
        else:
            execution.failures.append(_failure(job, handle))
    return execution


def _cpus(asked: Slurm) -> int:
    """The CPUs of each job. sbatch's own name for them, among the other options, overrides `cpus`."""
    options = {key.replace("_", "-"): value for key, value in asked.options.items()}
    return int(options.get("cpus-per-task", asked.cpus))


def _on_node(sweep: Sweep, request: str, folder: Path, place: int) -> None:
    """The study is planned again here, so that data sets are read from their files and not sent along."""
    os.chdir(folder)
    torch.set_num_threads(_cpus(sweep.study.slurm))
    jobs = sweep.jobs(Registry.discover())[place : place + 1]
    if not jobs or next(iter(jobs[0].planned.values())).request != request:
        raise ZslbenchError("The study's data or presets changed while this job waited. Repeat the sweep.")
    execute([jobs[0].job]).check()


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


def _failure(job: LoadedJob, handle: Any) -> ZslbenchError:
    ledger, runs = Ledger(job.job.store), job.planned.values()
    if errors := [standing.error for run in runs if (standing := ledger.standing("", run)).error]:
        return ZslbenchError(errors[0])
    message = (
        f"{job.job.label}: SLURM job {handle.job_id} ended without a result. It may have been cancelled, or "
        f"run out of time or memory; see {handle.paths.stdout}."
    )
    ledger.fail(runs, message, _log(handle))
    return ZslbenchError(message)
