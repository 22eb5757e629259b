"""One plugin's fault stays its own."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

import zslbench
from support import NEAREST, Given, Prototypes, make_data, run

FAULTY = """
import ctypes, os, time

class Exits(Nearest):
    def fit(self, train):
        os._exit(0)

class Crashes(Nearest):
    def fit(self, train):
        ctypes.string_at(0)

class PrintsFromC(Nearest):
    def fit(self, train):
        ctypes.CDLL(None).printf(b"from C")
        super().fit(train)

class Hangs(Nearest):
    def fit(self, train):
        open("pid", "w").write(str(os.getpid()))
        time.sleep(100)
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="commands are supervised on Linux only")


@pytest.fixture
def faulty(project):
    (project / "faulty.py").write_text(NEAREST + FAULTY)
    return "--protocol zsl --dataset A --json --method "


@on_linux
def test_a_crash_or_an_exit_ends_only_its_own_run(faulty, process):
    methods = "nearest.py,faulty.py:Exits,faulty.py:Crashes,faulty.py:PrintsFromC"
    result = process(f"run {faulty}{methods}", code=1)
    records = json.loads(result.stdout)
    assert [(record["method"], record["reused"]) for record in records] == [
        ("Nearest", False),
        ("PrintsFromC", False),
    ]
    for said in ("Exits seed 0: its process died", "Crashes seed 0: its process died", "from C"):
        assert said in result.stderr
    assert set(zslbench.status()["method"]) == {"Exits", "Crashes"}


@on_linux
@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_ending_the_command_ends_its_work(faulty, number, code):
    line = f"-m zslbench run {faulty}faulty.py:Hangs".split()
    command = subprocess.Popen([sys.executable, *line], stderr=subprocess.PIPE, text=True)
    deadline = time.monotonic() + 60
    while not Path("pid").exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    command.send_signal(number)
    _, errors = command.communicate(timeout=30)  # which waits for every process that holds the pipe
    assert command.returncode == code
    assert "Traceback" not in errors


def test_a_method_keeps_its_folder_and_its_dtype_to_itself(workspace):
    found = []

    class Wanders(Prototypes):
        def fit(self, train):
            super().fit(train)
            Path("elsewhere").mkdir()
            os.chdir("elsewhere")
            torch.set_default_dtype(torch.float64)

        def scorer(self, classes):
            found.append((Path.cwd(), torch.get_default_dtype()))
            return super().scorer(classes)

    class Stays(Wanders):
        fit = Prototypes.fit

    run([Wanders, Stays], "zsl", Given("A", make_data()))
    assert found == [(workspace / "elsewhere", torch.float64), (workspace, torch.float32)]
    assert (Path.cwd(), torch.get_default_dtype()) == (workspace, torch.float32)
    assert len(list(workspace.glob("results/*.json"))) == 2


def test_a_file_that_changes_the_folder_on_import_moves_no_record(project):
    (project / "sub").mkdir()
    (project / "nearest.py").write_text(f"import os\nos.chdir('sub')\n{NEAREST}")
    run("nearest.py", "zsl", "A", seeds="0-1")
    assert len(list(project.glob("results/*.json"))) == 2


def test_the_seeds_of_a_class_from_a_notebook_share_a_row():
    calls = []

    class Local(Prototypes):
        def fit(self, train):
            calls.append(1)
            super().fit(train)

    run(Local, "gzsl", Given("A", make_data()), seeds=range(5))
    assert zslbench.leaderboard()["seeds"].tolist() == [len(calls)] == [5]
