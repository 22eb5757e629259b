"""Studies, sweeps and their status."""

import json
import re
from pathlib import Path

import pytest
import torch

import zslbench
from support import NEAREST, make_data, write_xlsa17
from zslbench.runs.execute import share_of
from zslbench.studies.study import Study, shipped_studies

STUDY = """\
methods = ["nearest.py", "rrzsl"]
protocols = ["lifelong-gzsl", "zsl"]
datasets = ["A", "B"]
orders = "all"
seeds = "0-1"

[settings]
negate = false
penalty = [0.1, 1, 10]
"""
SMALL = 'methods = "nearest.py"\nprotocols = "gzsl"\ndatasets = "A"\nseeds = [0, 1, 2]\n'


def states(cli, line="status"):
    return [row["state"] for row in cli(f"{line} --json").data]


def test_a_dry_run_lists_every_combination_once_and_writes_nothing(project, cli):
    (project / "study.toml").write_text(STUDY)
    runs = cli("sweep study.toml --dry-run --json").data
    assert len({run["id"] for run in runs}) == len(runs) == 2 * (2 + 2) * 3 * 2
    assert {tuple(run["datasets"]) for run in runs} == {("A", "B"), ("B", "A"), ("A",), ("B",)}
    assert "0 done, 0 failed, 48 missing" in cli("sweep study.toml --dry-run").stdout
    assert not (project / "results").exists()


@pytest.mark.parametrize("numbers", [(1, 2, 3), (0, 1, 2)])
def test_shards_divide_the_runs_and_add_up_to_the_whole(project, cli, numbers):
    (project / "study.toml").write_text(STUDY)
    shards = [zslbench.sweep("study.toml", shard=f"{numbers[0]}/3", progress=False)]
    assert sorted(states(cli)) == ["done"] * 16 + ["missing"] * 32
    shards += [zslbench.sweep("study.toml", shard=f"{number}/3", progress=False) for number in numbers[1:]]
    assert [(len(shard), shard["reused"].any()) for shard in shards] == [(16, False)] * 3
    assert set(zslbench.status()["state"]) == {"done"}
    assert "Nothing was trained; reused 48" in cli("sweep study.toml").stdout
    line = "run --method rrzsl --protocol lifelong-gzsl --dataset B,A --set penalty=10 --seeds 1 --json"
    assert cli(line).data[0]["reused"]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("__import__('os').kill(__import__('os').getpid(), 9)", "its process died"),
    ],
)
def test_a_failed_run_keeps_its_traceback_lets_the_rest_go_on_and_is_retried(
    project, cli, process, fault, message
):
    (project / "study.toml").write_text(f"{SMALL}[settings]\npenalty = [5, 1]".replace("[0, 1, 2]", "0"))
    broken = NEAREST.replace("train):", f"train):\n        if self.settings.penalty == 5: {fault}")
    (project / "nearest.py").write_text(broken)
    assert message in process("sweep study.toml", code=1).stderr
    failed, done = cli("status --json").data
    assert (failed["state"], done["state"]) == ("failed", "done")
    assert message in failed["error"]
    kept = Path(failed["traceback"]).read_text()
    assert "Traceback" in kept
    assert "died" in message or "if self.settings.penalty == 5: 1 / 0" in kept
    assert failed["traceback"] in cli("status").stdout

    (project / "nearest.py").write_text(NEAREST)
    assert states(cli, "status study.toml") == ["failed", "missing"]  # under the mended code
    zslbench.sweep("study.toml", progress=False)
    assert states(cli) == ["done", "done"]
    assert not list(project.glob("results/failed/*"))


def test_status_also_shows_failures_outside_sweeps(project, cli):
    (project / "nearest.py").write_text(NEAREST.replace("s.T @ s +", "s @ s +"))
    cli("run --method nearest.py,rrzsl --protocol zsl --dataset A", code=1)
    text = cli("status").stdout
    assert "Outside any sweep: 0 done, 1 failed" in text
    assert "1 finished run(s)" in text


def test_threads_are_shared_out_and_cards_taken_in_turn():
    assert [share_of(worker, 3, 16, 2) for worker in range(3)] == [(5, 0), (5, 1), (5, 0)]
    assert share_of(3, 4, 2, 0) == (1, None)


def test_parallel_jobs_record_their_share_of_the_threads(project, process):
    (project / "study.toml").write_text(SMALL)
    records = json.loads(process("sweep study.toml --jobs 2 --json").stdout)
    assert [record["seed"] for record in records] == [0, 1, 2]
    assert {record["environment"]["threads"] for record in records} == {
        str(max(1, torch.get_num_threads() // 2))
    }


@pytest.mark.parametrize(
    ("orders", "expected"),
    [
        (["given", "reversed"], ["abc", "cba"]),
        (["rotations"], ["abc", "bca", "cab"]),
        ([["B", "a"], [3, 1, 2], "c, b"], ["ba", "cab", "cb"]),
        (["c", "a"], ["ca"]),
    ],
)
def test_task_orders(orders, expected):
    study = Study(name="", methods=[], protocols=[], orders=orders)
    assert ["".join("abc"[at] for at in order) for order in study.task_orders("abc")] == expected


def test_a_study_as_people_type_it_with_paths_beside_it(project, cli):
    (project / "sub").mkdir()
    (project / "sub" / "own.py").write_text(NEAREST)
    write_xlsa17(project / "sub" / "C", make_data(3))
    text = 'Method = "own.py:Nearest, rrzsl"\r\nprotocol = "GZSL"\r\ndataset = ["C", "A"]\r\nseed = 4\r\n'
    (project / "sub" / "s.toml").write_text(text, encoding="utf-8-sig")
    runs = cli("sweep sub/s.toml --dry-run --json").data
    assert [(run["method"], *run["datasets"], run["seed"]) for run in runs][:2] == [
        ("Nearest", "C", 4),
        ("Nearest", "A", 4),
    ]


@pytest.mark.parametrize(
    ("more", "option", "message"),
    [
        ("seedz = 1", "", "Did you mean 'seeds'"),
        ("seed = 1", "", "gives 'seeds' twice"),
        ("[settings]\npenalti = 1", "", "Did you mean 'penalty'"),
        ("[settings]\npenalty = []", "", "no value for penalty"),
        ("[settings]\npenalty = [1, 'much']", "", "penalty = 'much'"),
        (
            f"[settings]\npenalty = {list(range(400))}\nnegate = {['no'] * 400}",
            "",
            "more than 100,000 trainings",
        ),
        ("orders = [['A', 'Z']]", "", "Unknown task 'Z'"),
        ("metrics = 'top1'", "", "Unknown metric 'top1'"),
        ("[slurm]\nhours = 1", "", "slurm.hours"),
        ("", "--shard 3/2", "Cannot read the shard"),
        ("", "--executor slurm", "no sbatch"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_is_named_before_anything_trains(project, cli, monkeypatch, more, option, message):
    monkeypatch.setenv("PATH", "")
    (project / "study.toml").write_text(SMALL + more)
    assert message in cli(f"sweep study.toml {option}", code=1).stderr
    assert not list(project.glob("results/*.json"))


@pytest.mark.parametrize("name", shipped_studies())
def test_each_shipped_study_plans_on_glyphs(cli, name):
    runs = cli(f"sweep {name} --dataset glyphs --seeds 0 --dry-run --json").data
    assert {run["preset"] for run in runs} - {None} == {"small"}
    assert name in cli("list").stdout


def test_a_shipped_study_writes_its_table_and_figure(project):
    runs = zslbench.sweep("ganzrl-figure4", "A", seeds=0, preset="small", progress=False)
    files = {path.suffix: path for path in project.glob("results/studies/ganzrl-figure4-A-small.*")}
    assert files[".png"].read_bytes().startswith(b"\x89PNG")
    assert files[".pdf"].read_bytes().startswith(b"%PDF")
    cells = re.findall(r"\| \**([\d.]+)\** \|", files[".md"].read_text())
    assert cells == [f"{value:.1f}" for value in runs["hit@1"]]
    assert "GANZrl, Figure 4" in files[".tex"].read_text()
