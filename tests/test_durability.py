"""Broken runs, kills, a full disk and rival processes lose and corrupt nothing."""

import json
import multiprocessing
import os
import random
import resource
import signal
import time
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch

import zslbench
from support import NEAREST, Given, Prototypes, make_data, run
from zslbench import Model, ZslbenchError

# A server that has imported everything forks each process, which makes fifty of them affordable.
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["zslbench.api", "zslbench.runs.plan", "zslbench.runs.execute", "support"])


def three_tasks():
    return [Given(name, make_data(seed, attributes=6 + seed)) for seed, name in enumerate("ABC")]


def lasting(record):
    return {key: record[key] for key in ("id", "stages", "mean", "state_bytes")}


@pytest.fixture
def learned(monkeypatch):
    """The names of the tasks that were learned. Learning the one in `.breaks_at` fails, once."""

    class Log(list):
        breaks_at = None

    log, fit = Log(), Model.fit

    def watched(model, lessons):
        if lessons[-1].name == log.breaks_at:
            log.breaks_at = None
            raise ZslbenchError("power cut")
        log.append(lessons[-1].name)
        return fit(model, lessons)

    monkeypatch.setattr(Model, "fit", watched)
    return log


class Tangled(Prototypes):
    """State that a careless copy would change: shared memory, strides, a pending gradient, numpy scalars."""

    def __init__(self):
        super().__init__()
        self.whole, self.weight = torch.zeros(4, 6), torch.ones(3, requires_grad=True)
        self.corner, self.count = self.whole.T[1:3], np.float32(0)

    def fit(self, train):
        super().fit(train)
        self.corner += torch.rand(())
        self.weight.square().sum().backward()
        self.count += np.float32(0.1)

    def diagnostics(self):
        return {"whole": self.whole.sum(), "gradient": self.weight.grad.sum(), "count": self.count}


class Unsavable(Prototypes):
    def __init__(self):
        super().__init__()
        self.function = lambda: 0


@pytest.mark.filterwarnings("ignore:.*chance")
@pytest.mark.parametrize(
    ("method", "options"),
    [
        (Tangled, {"calibrate": True}),
        ("analytic", {}),
        ("eszsl", {}),
        *((method, {"preset": "small", "settings": {"epochs": 3}}) for method in ("lzsl", "l2", "ganzrl")),
    ],
)
def test_a_lifelong_run_resumes_from_its_last_stage_with_the_same_result(learned, method, options):
    protocols = "lifelong-gzsl,lifelong-gzsl-agnostic"
    unbroken = run(method, protocols, three_tasks(), results="whole", **options)
    learned.breaks_at = "C"
    with pytest.raises(ZslbenchError, match="power cut"):
        run(method, protocols, three_tasks(), **options)
    learned.clear()
    resumed = run(method, protocols, three_tasks(), **options)
    assert set(learned) == {"C"}
    assert list(map(lasting, resumed)) == list(map(lasting, unbroken))
    assert not list(Path("results/stages").iterdir())


@pytest.mark.parametrize("method", [Prototypes, Unsavable])
def test_without_a_sound_checkpoint_a_run_starts_again(learned, method):
    (unbroken,) = run(method, dataset=three_tasks(), results="whole")
    learned.breaks_at = "C"
    with pytest.raises(ZslbenchError):
        run(method, dataset=three_tasks())
    for path in Path("results/stages").iterdir():
        path.write_bytes(path.read_bytes()[:-500])
    learned.clear()
    assert lasting(run(method, dataset=three_tasks())[0]) == lasting(unbroken)
    assert learned == ["A", "B", "C"]


def test_a_checkpoint_of_older_code_is_not_used(project, learned):
    learned.breaks_at = "C"
    with pytest.raises(ZslbenchError):
        run("nearest.py", dataset=three_tasks())
    (project / "nearest.py").write_text(NEAREST.replace("eye(", "eye(0 + "))
    run("nearest.py", dataset=three_tasks())
    assert learned == ["A", "B", "A", "B", "C"]
    assert not list(Path("results/stages").iterdir())


def work(folder, seeds, most_bytes=None, started=None):
    torch.set_num_threads(1)
    if most_bytes:
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))
    if started:
        fit = Model.fit
        Model.fit = lambda model, lessons: started.send(1) or fit(model, lessons)
    try:
        zslbench.run(
            Prototypes,
            "lifelong-gzsl",
            three_tasks(),
            seeds=seeds,
            results=folder,
            device="cpu",
            progress=False,
        )
    except ZslbenchError as error:
        raise SystemExit(3 if "Cannot write" in str(error) else 4) from None


def start(*arguments):
    process = FORKS.Process(target=work, args=arguments)
    process.start()
    return process


def balances(record):
    return [own["H"] for stage in record["stages"] for own in stage["scores"].values()]


def finished(folder, expected):
    """Each record's bytes, once it is known to be whole, right, and beside whole predictions."""
    found = {path.name: path.read_bytes() for path in folder.glob("*.json")}
    for content in found.values():
        record = json.loads(content)
        assert balances(record) == pytest.approx(expected)
        with h5py.File(folder / f"{record['id']}.h5") as file:
            assert len(file["2/hit"][:]) == 155
    return found


@pytest.fixture
def expected():
    return balances(run(Prototypes, dataset=three_tasks(), results="expected")[0])


def test_fifty_kills_at_random_moments(workspace, expected):
    folder, kept, dice = workspace / "results", {}, random.Random(0)
    pace = max(0.02, run(Prototypes, dataset=three_tasks(), results="pace")[0]["seconds"])
    for _ in range(50):
        receiver, sender = FORKS.Pipe(duplex=False)
        process = start(folder, range(len(kept) + 8), None, sender)
        assert receiver.poll(60)
        time.sleep(dice.uniform(0, 2 * pace))
        with suppress(ProcessLookupError):
            os.kill(process.pid, signal.SIGKILL)
        process.join()
        now = {path.name: path.read_bytes() for path in folder.glob("*.json")}
        assert kept.items() <= now.items()
        kept = now
    start(folder, range(len(kept) + 2)).join()
    assert kept.items() <= finished(folder, expected).items()
    assert zslbench.leaderboard()["seeds"].tolist() == [len(kept) + 2]


@pytest.mark.parametrize("most_bytes", [1, 3000, 20_000])
def test_a_disk_that_fills_in_the_middle_of_a_file(workspace, expected, most_bytes):
    folder = workspace / "results"
    start(folder, range(2)).join()
    kept = finished(folder, expected)
    (full := start(folder, range(4), most_bytes)).join()
    assert full.exitcode == 3
    assert finished(folder, expected) == kept
    assert not list(folder.rglob(".*"))
    assert [record["reused"] for record in run(Prototypes, dataset=three_tasks(), seeds="0-3")] == [
        True,
        True,
        False,
        False,
    ]


def test_four_processes_on_one_results_folder(workspace, expected):
    folder = workspace / "results"
    processes = [start(folder, seeds) for seeds in (range(12), range(12), range(11, -1, -1), range(4, 12))]
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * 4
    assert len(finished(folder, expected)) == 12
    assert not list(folder.rglob(".*"))


def test_what_a_killed_process_left_is_cleared_after_a_day(workspace):
    (workspace / "results").mkdir()
    old, new, other = (workspace / "results" / f".{name}.partial" for name in ("a" * 32, "b" * 32, "mine"))
    for path, age in ((old, 90_000), (new, 60), (other, 90_000)):
        path.touch()
        os.utime(path, (time.time() - age,) * 2)
    run(Prototypes)
    assert [path.exists() for path in (old, new, other)] == [False, True, True]
