import json
import re
import signal
import subprocess
import sys
import time

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from support import NEAREST
from zslbench.support.arguments import seed_list
from zslbench.support.devices import find_device

RUN = "run --method nearest.py:Nearest --protocol gzsl"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run --method lzls --protocol gzsl", "Did you mean 'lzsl'"),
        ("run --method lzsl --protocol lifelong", "Did you mean 'lifelong-gzsl'"),
        ("run --method , --protocol gzsl", "--method names nothing"),
        ("run --method absent.py:X --protocol gzsl", "no file absent.py"),
        ("run --method nearest.py:Neerest --protocol gzsl", "Did you mean 'Nearest'"),
        ("run --method nearest.py:Ridge --protocol gzsl", "not a subclass of zslbench.Method"),
        ("run --method nearest.py:Method --protocol gzsl", "must define fit, scorer"),
        ("run --method lzsl --protocol absent.toml", "Cannot read absent.toml"),
        ("run --method lzsl --protocol gzsl --preset quick", "Known: fast, paper, small"),
        ("run --method lzsl --protocol gzsl --dataset A --set epochs=0", "epochs = '0'.*greater than 0"),
        ("run --method lzsl --protocol gzsl --dataset A --set learning_rate=nan", "finite number"),
        (f"{RUN} --dataset glyph", "Did you mean 'glyphs'"),
        (f"{RUN} --dataset data/CUB", "no folder data/CUB"),
        (f"{RUN} --dataset .", "Name one inside it: A, B"),
        (f"{RUN} --set penalti=1", "Did you mean 'penalty'"),
        (f"{RUN} --dataset A --set negate=maybe", "negate = 'maybe'.*boolean"),
        (f"{RUN} --seeds 4-2", "Cannot read the seeds '4-2'"),
        (f"{RUN} --seeds 0-999999999999", "At most 10,000 seeds"),
        (f"{RUN} --device cuda:99", "'cuda:99' is not available.*--device auto or cpu"),
        (f"{RUN} --device gpu", "'gpu' is not available"),
        (f"{RUN} --device meta", "'meta' is not available"),
    ],
)
def test_a_mistake_gets_a_short_message_and_writes_nothing(project, cli, line, message):
    error = cli(line, code=1).stderr
    assert re.search(message, error)
    assert error.count("\n") == 1
    assert not (project / "results").exists()


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 5)), min_size=1))
def test_seed_ranges_list_each_seed_once(spans):
    seeds = seed_list(", ".join(f"{low}-{low + more}" if more else str(low) for low, more in spans))
    assert sorted(seeds) == sorted({low + step for low, more in spans for step in range(more + 1)})


def test_auto_prefers_cuda(monkeypatch):
    for present, expected in ((True, "cuda"), (False, "cpu")):
        monkeypatch.setattr(torch.cuda, "is_available", lambda present=present: present)
        assert find_device("auto") == torch.device(expected)


def test_options_beat_variables_which_beat_the_file(project, cli, monkeypatch):
    (project / "zslbench.toml").write_text('dataset = ["A", "B"]\nresults = "kept"')
    assert [list(record["scores"]) for record in cli(f"{RUN} --json").data] == [["A"], ["B"]]
    assert len(cli("leaderboard --format json").data) == len(list((project / "kept").glob("*.json"))) == 2
    monkeypatch.setenv("ZSLBENCH_DATASET", "B")
    assert [list(record["scores"]) for record in cli(f"{RUN} --json").data] == [["B"]]
    assert [list(record["scores"]) for record in cli(f"{RUN} --dataset A --json").data] == [["A"]]


def test_a_preset_and_a_setting_go_to_the_methods_that_have_them(project, cli):
    line = "run --method nearest.py,sft --protocol zsl --dataset A --preset small --set epochs=1 --json"
    plain, trained = cli(line).data
    assert (plain["preset"], plain["overrides"]) == (None, {})
    assert (trained["preset"], trained["overrides"]) == ("small", {"epochs": 1})


def test_a_failed_run_lets_the_others_finish(project, cli):
    (project / "broken.py").write_text(NEAREST.replace("s.T @ s +", "s @ s +"))
    result = cli("run --method broken.py,nearest.py --protocol gzsl --dataset A --json", code=1)
    assert [record["origin"] for record in result.data] == ["nearest.py"]
    assert "failed while fitting A: RuntimeError" in result.stderr
    assert "broken.py, line 13" in result.stderr


def test_parallel_jobs_give_the_same_records_and_clean_json(project, cli, process):
    noisy = (
        "        __import__('os').system('echo noise')\n        s += torch.randn_like(s)\n        self.map ="
    )
    (project / "nearest.py").write_text(NEAREST.replace("        self.map =", noisy))
    line = f"{RUN} --dataset A,B --seeds 0-1 --json"
    serial, parallel = (json.loads(process(f"{line} --jobs {n} --results r{n}").stdout) for n in (1, 2))
    assert [(r["id"], r["scores"]) for r in parallel] == [(r["id"], r["scores"]) for r in serial]
    assert serial[0]["scores"] != serial[1]["scores"]


@pytest.mark.parametrize("jobs", [1, 2])
def test_ctrl_c_keeps_the_finished_runs(project, cli, jobs):
    stall = "        if s.shape[1] == 7: __import__('time').sleep(600)\n        self.map ="
    (project / "nearest.py").write_text(NEAREST.replace("        self.map =", stall))
    command = [sys.executable, "-m", "zslbench", *f"{RUN} --dataset A,B --jobs {jobs}".split()]

    def hear_interrupts():  # a shell's background job starts with them ignored
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=hear_interrupts) as child:
        try:
            while not list(project.glob("results/*.json")) and child.poll() is None:
                time.sleep(0.05)
            child.send_signal(signal.SIGINT)
            _, error = child.communicate(timeout=60)
        finally:
            child.kill()
    assert child.returncode == 130
    assert error.strip() == "Interrupted. Finished runs are saved; repeat the command to do the rest."
    assert cli(f"{RUN} --dataset A --json").data[0]["reused"]


def test_progress_shows_the_time_left(project, cli, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert "0:00 left" in cli(f"{RUN} --dataset A").stderr
