"""Rules 6 and 7 of docs/protocols.md: identity, reuse and storage."""

import json
import shutil
from pathlib import Path

import pytest

import zslbench
from support import NEAREST, Prototypes, make_data, run, write_xlsa17
from zslbench import ZslbenchError

COMMAND = "run --method nearest.py:Nearest --protocol gzsl --dataset A"


def reused(cli, extra="", command=COMMAND):
    (record,) = cli(f"{command} {extra} --json").data
    return record["reused"]


def test_rule_6_a_repeated_command_trains_nothing_and_says_so(project, cli):
    (project / "nearest.py").write_text(NEAREST.replace("train):", "train):\n        print('fitting')"))
    first, second = cli(f"{COMMAND} --json"), cli(f"{COMMAND} --json")
    assert "fitting" in first.stderr
    assert "fitting" not in second.stderr
    assert second.data == [first.data[0] | {"reused": True}]
    assert "Nothing was trained" in cli(COMMAND).stdout


def test_rule_6_whatever_could_change_a_result_reruns_it(project, cli):
    assert not reused(cli)
    assert reused(cli, "--set penalty=1e-1 --set negate=False")
    assert not reused(cli, "--set penalty=0.2")
    assert not reused(cli, "--seeds 1")
    data = make_data()
    data.features[3, 3] += 1
    write_xlsa17(project / "A", data)
    assert not reused(cli)
    (project / "nearest.py").write_text(NEAREST.replace("else -1", "else -2"))
    assert not reused(cli)
    for version in (1, 2):
        (project / "p.toml").write_text(f'version = {version}\nkind = "gzsl"\nmetrics = ["H"]')
        assert not reused(cli, command=COMMAND.replace("gzsl", "p.toml"))


def test_rule_6_follows_imports_through_the_users_own_modules(project, cli):
    (project / "kit").mkdir()
    (project / "kit" / "outer.py").write_text("from .inner import SIGN")
    (project / "kit" / "inner.py").write_text("SIGN = -1")
    lazily = "from kit import outer\n        sign = outer.SIGN  #"
    (project / "nearest.py").write_text(NEAREST.replace("sign =", lazily))
    (good,) = cli(f"{COMMAND} --json").data
    (project / "kit" / "unused.py").write_text("")
    assert reused(cli)
    (project / "kit" / "inner.py").write_text("SIGN = +1.0")
    (bad,) = cli(f"{COMMAND} --json").data
    assert bad["mean"]["H"] < 10 < good["mean"]["H"]


def test_rule_6_covers_the_cores_training_and_evaluation_but_not_its_reports(project, process):
    shutil.copytree(Path(zslbench.__file__).parent, project / "zslbench")  # `-m` prefers this copy
    (project / "nearest.py").write_text(f"from zslbench.training import MinMax\n{NEAREST}")
    process(COMMAND)
    for file, kept in (
        ("reports/board.py", True),
        ("metrics/ranks.py", False),
        ("training/scaling.py", False),
    ):
        with (project / "zslbench" / file).open("a") as source:
            source.write("EDITED = True\n")
        assert json.loads(process(f"{COMMAND} --json").stdout)[0]["reused"] == kept


def test_rule_6_a_class_that_no_file_determines_is_never_reused():
    def make(scale):
        class Scaled(Prototypes):
            def scorer(self, classes):
                score = super().scorer(classes)
                return lambda features: score(features * scale)

        return Scaled

    assert run(make(1))[0]["H"] > run(make(0.3))[0]["H"]
    assert not run(make(1))[0]["reused"]
    assert [run(Prototypes)[0]["reused"] for _ in range(2)] == [False, True]


def test_the_same_data_in_another_folder_is_reused_under_that_name(project, cli):
    cli(COMMAND)
    shutil.copytree(project / "A", project / "Copy")
    (record,) = cli(f"{COMMAND.replace(' A', ' Copy')} --json").data
    assert record["reused"]
    assert list(record["scores"]) == list(record["stages"][0]["scores"]) == ["Copy"]


def test_two_methods_each_get_the_helper_beside_them(project):
    for folder, sign in (("good", -1), ("bad", 1)):
        (project / folder).mkdir()
        (project / folder / "helper.py").write_text(f"SIGN = {sign}")
        (project / folder / f"{folder}.py").write_text(
            NEAREST.replace("sign =", "from helper import SIGN as sign #")
        )
    with pytest.warns(UserWarning, match="chance"):
        good, bad = run("good/good.py,bad/bad.py", "gzsl", "A")
    assert bad["H"] < 10 < good["H"]


def test_rule_7_one_versioned_json_record_beside_its_predictions(project, cli):
    (record,) = cli(f"{COMMAND} --json").data
    files = sorted((project / "results").iterdir())
    assert [file.name for file in files] == [f"{record['id']}.h5", f"{record['id']}.json"]
    assert files[0].read_bytes().startswith(b"\x89HDF")
    assert json.loads(files[1].read_text()) | {"reused": False, "model": None} == record
    assert record["format_version"] == 2


@pytest.mark.parametrize("failing", [".h5", ".json"])
def test_rule_7_a_failed_write_leaves_no_record_and_loses_none(project, cli, monkeypatch, failing):
    cli(COMMAND)
    replace = Path.replace

    def full_disk(self, target):
        if target.suffix == failing:
            raise OSError(28, "No space left on device")
        return replace(self, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", full_disk)
        assert "No space left" in cli(f"{COMMAND} --seeds 1", code=1).stderr
    assert len(list((project / "results").glob("*.json"))) == 1
    assert not list((project / "results").glob(".*"))
    assert [record["reused"] for record in cli(f"{COMMAND} --seeds 0-1 --json").data] == [True, False]


def test_a_damaged_record_is_named_and_made_again(project, cli):
    first, _ = cli(f"{COMMAND} --seeds 0-1 --json").data
    path = project / "results" / f"{first['id']}.json"
    path.write_text(path.read_text()[:300])
    board = cli("leaderboard --format json")
    assert path.name in board.stderr
    assert board.data[0]["seeds"] == 1
    assert not reused(cli)


def test_a_newer_format_is_told_from_damage(project, cli):
    (project / "results").mkdir()
    (project / "results" / "x.json").write_text('{"format_version": 99}')
    assert "Upgrade zslbench" in cli("leaderboard").stderr


def test_a_results_folder_that_cannot_be_made_is_refused_before_training(project):
    class Untrainable(Prototypes):
        fit = None

    with pytest.raises(ZslbenchError, match="Cannot write to"):
        run(Untrainable, results=project / "nearest.py" / "results")
