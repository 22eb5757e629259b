"""Sweeps on a real SLURM. `.ci/slurm` starts one on this machine."""

import json
import shutil
import subprocess

import pytest

from support import NEAREST

STUDY = """\
methods = ["nearest.py", "broken.py", "sft"]
protocols = ["lifelong-gzsl"]
datasets = ["A", "B"]
presets = ["small"]
settings = { epochs = 2 }
slurm = { minutes = 5 }
"""


@pytest.fixture(autouse=True)
def cluster():
    if not shutil.which("sinfo"):
        pytest.skip("SLURM is not installed")
    try:
        answer = subprocess.run(
            ["sinfo", "--noheader", "--responding"], capture_output=True, timeout=5, check=True
        )
    except subprocess.SubprocessError:
        pytest.skip("no SLURM controller answers")
    if b"zslbench-test" not in answer.stdout:
        pytest.skip("this is not the test cluster of .ci/slurm")


def test_a_sweep_on_slurm_gives_the_same_records_as_a_local_one(project, cli, process, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    (project / "broken.py").write_text(NEAREST.replace("s.T @ s +", "s @ s +"))
    (project / "study.toml").write_text(STUDY)
    local = process("sweep study.toml --results local --json", code=1)
    queued = process("sweep study.toml --executor slurm --json", code=1)

    def lasting(result):
        return [record | {"created": 0, "seconds": 0} for record in json.loads(result.stdout)]

    assert len(lasting(queued)) == 2
    assert lasting(queued) == lasting(local)
    assert [row["state"] for row in cli("status --json").data] == ["done", "failed", "done"]
    assert "broken.py, line 13" in queued.stderr
    assert len(list(project.glob("results/slurm/*_log.out"))) == 3


def test_a_job_that_slurm_ends_is_a_failure_and_not_an_endless_wait(project, cli, process):
    cancel = "train):\n        __import__('os').system('scancel $SLURM_JOB_ID'), __import__('time').sleep(60)"
    (project / "nearest.py").write_text(NEAREST.replace("train):", cancel))
    (project / "study.toml").write_text('methods = "nearest.py"\nprotocols = "zsl"\ndatasets = "A"')
    assert "ended without a result" in process("sweep study.toml --executor slurm", code=1).stderr
    assert cli("status --json").data[0]["state"] == "failed"


def test_a_job_gets_its_cpus_and_is_waited_for_whatever_squeue_shows_by_default(
    project, process, monkeypatch
):
    monkeypatch.setenv("SQUEUE_PARTITION", "another")
    tell = "train):\n        __import__('os').system('scontrol show step $SLURM_JOB_ID.0 > step')"
    (project / "nearest.py").write_text(NEAREST.replace("train):", tell))
    study = 'methods = "nearest.py"\nprotocols = "zsl"\ndatasets = "A"\nslurm = { cpus = 2 }'
    (project / "study.toml").write_text(study)
    spy = project / "bin" / "squeue"
    spy.parent.mkdir()
    spy.write_text(f'#!/bin/sh\necho "$@" $SQUEUE_PARTITION > {project}/asked\n{shutil.which("squeue")} "$@"')
    spy.chmod(0o755)
    monkeypatch.setenv("PATH", str(spy.parent), prepend=":")
    process("sweep study.toml --executor slurm")
    assert " CPUs=2 " in (project / "step").read_text()
    asked = (project / "asked").read_text().split()  # root sees hidden partitions anyway
    assert "--all" in asked
    assert "another" not in asked


def test_a_request_that_slurm_refuses_is_reported(project, process):
    study = 'methods = "nearest.py"\nprotocols = "zsl"\ndatasets = "A"\nslurm = { partition = "absent" }'
    (project / "study.toml").write_text(study)
    assert "invalid partition" in process("sweep study.toml --executor slurm", code=1).stderr.lower()
