"""A protocol in a user's file, through every command."""

import re
from pathlib import Path

import pytest

import zslbench
from support import NEAREST, Given, Prototypes, make_data, run, write_xlsa17
from zslbench import Episode, Exam, Lesson, Protocol, ZslbenchError

TUNABLE = NEAREST.replace(
    "    settings = Ridge()", '    settings = Ridge()\n    search_space = {"penalty": [0.1, 9]}'
)


@pytest.fixture
def growing(project, cli):
    """The protocol that `plugin new` writes, as a file on its own."""
    cli("plugin new idea")
    source = (project / "idea" / "src" / "idea" / "protocol.py").read_text()
    assert len(source.splitlines()) <= 32
    (project / "growing.py").write_text(source)
    (project / "nearest.py").write_text(TUNABLE)
    write_xlsa17(project / "A", make_data(noise=2))
    return "growing.py:Growing:steps=2"


def test_it_goes_through_every_command(growing, project, cli):
    (tuned,) = cli(f"tune --method nearest.py --protocol {growing} --dataset A --trials 3 --json").data
    assert (tuned["protocol"], tuned["failed_trials"]) == ("Growing:steps=2", 0)
    records = cli(f"run --method nearest.py,rrzsl --protocol {growing} --dataset A --seeds 0-1 --json").data
    assert [stage["learned"] for stage in records[0]["stages"]] == ["group 1", "group 2"]
    assert all(record["mean"]["mrr"] > record["mean"]["top1"] > 30 for record in records)
    Path("study.toml").write_text(
        f'methods = "nearest.py"\nprotocols = "{growing}"\ndatasets = "A"\nseeds = "0-2"'
    )
    assert [record["reused"] for record in cli("sweep study.toml --json").data] == [True, True, False]

    (project / "growing.py").unlink()  # reports need the records alone
    assert [
        row["seeds"] for row in cli("leaderboard --protocol Growing --method nearest --format json").data
    ] == [3]
    assert re.search(r"mrr .* seeds, classes", cli("compare nearest rrzsl").stdout)
    page = cli("leaderboard --format html").stdout
    assert "Growing:steps=2 v1 on A" in page
    assert "after each stage" in page


def test_an_edit_to_it_reruns_and_ranks_apart(growing, project, cli):
    cli(f"run --method nearest.py --protocol {growing} --dataset A")
    file = project / "growing.py"
    file.write_text(file.read_text() + "# a remark\n")
    cli(f"run --method nearest.py --protocol {growing} --dataset A")
    assert [row["seeds"] for row in cli("leaderboard --format json").data] == [1]
    file.write_text(file.read_text().replace("100 / result", "50 / result"))
    (record,) = cli(f"run --method nearest.py --protocol {growing} --dataset A --json").data
    assert not record["reused"]
    assert [row["rank"] for row in cli("leaderboard --format json").data] == [1, 1]


def test_a_toml_file_configures_any_protocol(growing, project):
    (project / "sub").mkdir()
    (project / "sub" / "four.toml").write_text('kind = "../growing.py"\nsteps = 4')
    (project / "two.toml").write_text('kind = "few-shot"\nshots = 2')
    (project / "all.toml").write_text('kind = "lifelong"\nmetrics = ["H"]\ncandidates = "all-tasks"')
    four, two, three, _ = run("nearest.py", "sub/four.toml,two.toml,two.toml:shots=3,all.toml", "A")
    assert (four["protocol"], len(four["stages"])) == ("four", 4)
    assert [record["protocol_definition"]["options"] for record in (two, three)] == [
        {"shots": 2},
        {"shots": 3},
    ]


def test_a_protocol_object_configures_an_installed_kind():
    protocol = Protocol(name="top2", kind="zsl", metrics=("hit@2",), candidates="own-task")
    (record,) = run(Prototypes, protocol, Given("A", make_data()))
    assert (record["protocol"], record["mean"]) == ("top2", {"hit@2": 100})


class Plain(Protocol):
    metrics: tuple[str, ...] = ("top1",)

    def episodes(self, tasks, random):
        yield Episode(Lesson(tasks[0]), self.exams(tasks[0]))

    def exams(self, task):
        return [Exam(task, task.unseen)]


def test_several_exams_on_one_data_set(cli):
    class Halves(Plain):
        def exams(self, task):
            return [Exam(task, task.unseen[:2], part="easy"), Exam(task, task.unseen, part="hard")]

    (record,) = run(Prototypes, Halves, Given("A", make_data(noise=3)))
    easy, hard = (record["stages"][0]["scores"][name]["top1"] for name in ("A easy", "A hard"))
    assert record["top1"] == pytest.approx((easy + hard) / 2)
    assert "Classes of A hard" in cli("show prototypes").stdout
    assert len(zslbench.plot()) == 2


@pytest.mark.parametrize(
    ("members", "message"),
    [
        (
            {"exams": lambda self, task: [Exam(task, rows=task.data.trainval)]},
            "160 rows of A that it also trains on",
        ),
        (
            {"exams": lambda self, task: [Exam(task, task.seen, task.data.test_unseen)]},
            "not among its candidates",
        ),
        ({"exams": lambda self, task: [Exam(task, rows=[9999])]}, "'rows' holds 9999"),
        ({"exams": lambda self, task: [Exam(task), Exam(task)]}, "Give each a part"),
        ({"exams": lambda self, task: []}, "must end with an episode that has an exam"),
        ({"exams": lambda self, task: 1 / 0}, r"ZeroDivisionError.*test_own_protocol.py"),
        ({"measure": lambda self, result: {"top1": float("nan")}}, "'top1' is nan"),
        (
            {"measure": lambda self, result: {"top1": result.metric("mrr")}},
            "Compute it in the protocol's measure",
        ),
        ({"summarise": lambda self, stages: {"other": 1}}, "gives no top1"),
    ],
)
def test_a_faulty_protocol_is_named_and_leaves_no_record(members, message, workspace):
    with pytest.raises(ZslbenchError, match=f"Faulty.*{message}"):
        run(
            Prototypes, type("Faulty", (Plain,), {"__module__": __name__, **members}), Given("A", make_data())
        )
    assert not list(workspace.glob("results/*.json"))
