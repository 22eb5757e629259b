"""Tuning and calibration, and that neither can see the test set."""

import json
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import zslbench
from support import NEAREST, Given, Prototypes, make_data, run, two_tasks, write_xlsa17
from zslbench import Range, Result, Settings, ZslbenchError
from zslbench.metrics.ranks import Ranks

TUNABLE = (
    NEAREST.replace("penalty: float = 0.1", "penalty: float = 3000")
    .replace("Method, Settings", "Method, Range, Settings")
    .replace(
        "    settings = Ridge()",
        '    settings = Ridge()\n    search_space = {"penalty": Range(0.01, 1e4, log=True), "negate": [False, True]}',
    )
    .replace(
        "train):", "train):\n        print('fitting', len(train.labels), train.classes.semantics.shape[1])"
    )
)
TUNE = "tune --method nearest.py --protocol gzsl --dataset A"
RUN = "run --method nearest.py --protocol gzsl --dataset A"


@pytest.fixture(autouse=True)
def tunable(project):
    (project / "nearest.py").write_text(TUNABLE)


def fits(result):
    return [
        tuple(map(int, line.split()[1:])) for line in result.stderr.splitlines() if line.startswith("fitting")
    ]


def with_other_tests(data):
    """The same training rows, beside test rows of noise under shuffled labels."""
    random, features, labels = np.random.default_rng(9), data.features.copy(), data.labels.copy()
    for rows in (data.test_seen, data.test_unseen):
        features[rows], labels[rows] = (
            random.normal(size=features[rows].shape),
            random.permutation(labels[rows]),
        )
    semantics = data.semantics.copy()
    semantics[labels[data.test_unseen]] *= -3
    return replace(data, features=features, labels=labels, semantics=semantics)


def test_the_preset_is_taken_by_name_or_path_and_beats_a_bad_default(cli):
    (tuned,) = cli(f"{TUNE} --trials 12 --json").data
    assert tuned["score"] > tuned["untuned_score"] + 20
    (plain,), (named,) = cli(f"{RUN} --json").data, cli(f"{RUN} --preset tuned --json").data
    assert named["settings"]["penalty"] == tuned["settings"]["penalty"]
    assert named["mean"]["H"] > plain["mean"]["H"] + 20
    assert (named["preset"], named["selection"], named["tuning"]["trials"]) == ("tuned", "validation", 12)
    assert cli(f"{RUN} --preset {tuned['path']} --json").data[0]["reused"]
    assert [row["preset"] for row in cli("leaderboard --format json").data] == ["tuned", None]


@pytest.mark.parametrize("protocol", ["zsl", "retrieval", "gzsl", "lifelong-gzsl"])
def test_changing_test_labels_and_features_changes_no_tuned_setting(project, cli, protocol):
    write_xlsa17(project / "other" / "A", with_other_tests(make_data(0)))
    line = f"tune --method nearest.py --protocol {protocol} --trials 9 --json"
    files = [cli(f"{line} --dataset {a} --results r{len(a)}").data[0]["path"] for a in ("A", "other/A")]
    assert Path(files[0]).read_text() == Path(files[1]).read_text()


def test_a_resumed_search_equals_an_unbroken_one(cli):
    cli(f"{TUNE} --trials 8 --folds 1")
    resumed, whole = (cli(f"{TUNE} --trials 12 --folds 1 --json {more}") for more in ("", "--results whole"))
    assert 0 < len(fits(resumed)) <= 4
    assert resumed.data[0]["reused_trials"] == 8
    journals = [next(Path(folder).glob("tuning/*")).read_text() for folder in ("results", "whole")]
    assert journals[0] == journals[1]
    assert resumed.data[0]["settings"] == whole.data[0]["settings"]


def test_each_method_and_data_set_gets_the_same_budget_and_its_own_file(process, cli):
    line = "--method nearest.py,rrzsl --protocol zsl --dataset A,B --json"
    tuned = json.loads(process(f"tune {line} --trials 7 --folds 2 --jobs 2").stdout)
    assert [(row["trials"], row["folds"]) for row in tuned] == [(7, 2)] * 4
    for row, record in zip(tuned, cli(f"run {line} --preset tuned").data, strict=True):
        assert record["tuning"]["datasets"] == row["datasets"] == list(record["scores"])
        assert row["settings"].items() <= record["settings"].items()


def test_unequal_budgets_are_noted(cli):
    for method, trials in (("nearest.py", 2), ("rrzsl", 3)):
        cli(f"tune --method {method} --protocol zsl --dataset A --trials {trials}")
    result = cli("run --method nearest.py,rrzsl --protocol zsl --dataset A --preset tuned")
    assert "unequal budgets" in result.stdout


def test_lifelong_tuning_sees_the_first_task_alone_unless_it_is_labelled(cli):
    line = "--method nearest.py --protocol lifelong-gzsl --dataset A,B --json"
    assert {width for _, width in fits(cli(f"tune {line} --trials 7"))} == {6}
    assert {width for _, width in fits(cli(f"tune {line} --trials 7 --revisit"))} == {6, 7}

    def selection(preset, order="A,B"):
        return cli(f"run {line.replace('A,B', order)} --preset {preset}").data[0]["selection"]

    assert (selection("tuned"), selection("revisited")) == ("validation", "revisited")
    assert selection("tuned", "B,A") == "revisited"  # it was tuned on what is now a later task
    assert cli("leaderboard").stdout.count("(revisited:") == 2


def test_selection_on_test_is_labelled_oracle_and_ranked_apart(cli):
    result = cli(f"{TUNE} --trials 8 --select test --json")
    assert {rows for rows, _ in fits(result)} == {160}
    cli(RUN)
    (record,) = cli(f"{RUN} --preset oracle --json").data
    assert (record["selection"], record["mean"]["H"]) == ("test", result.data[0]["score"])
    rows = cli("leaderboard --format json").data
    assert [(row["selection"], row["rank"]) for row in rows] == [("validation", 1), ("test", 1)]
    assert "oracle" in cli("leaderboard").stdout


def test_an_oracle_that_keeps_the_defaults_still_does_not_join_the_honest_board(cli):
    cli(f"{TUNE} --trials 1 --select test")
    cli(RUN)
    (record,) = cli(f"{RUN} --preset oracle --json").data
    assert (record["selection"], record["reused"]) == ("test", False)


class Knobs(Settings):
    steps: int = 1
    pull: float = 1.0
    shape: tuple[int, ...] | None = (1,)


class Knobbed(Prototypes):
    settings = Knobs()
    search_space = {"steps": Range(1, 9), "pull": Range(1, 9, later_tasks=True), "shape": [(1,), None]}  # noqa: RUF012

    def fit(self, train):
        if self.settings.steps > 7:
            raise ArithmeticError("diverged")
        super().fit(train)
        self.maps[-1] *= 1 if self.settings.shape is None else 0.01


def test_whole_numbers_none_failed_trials_and_settings_of_later_tasks():
    (row,) = zslbench.tune(Knobbed, "lifelong-gzsl", two_tasks(), trials=14, folds=1, progress=False).to_dict(
        "records"
    )
    trials = json.loads(next(Path("results/tuning").iterdir()).read_text())["trials"]
    assert all(
        type(trial["values"]["steps"]) is int and "pull" not in trial["values"] for trial in trials[1:]
    )
    assert row["failed_trials"] == sum(trial["values"].get("steps", 1) > 7 for trial in trials) > 0
    assert tomllib.loads(Path(row["path"]).read_text())["unset"] == ["shape"]
    assert run(Knobbed, preset="tuned")[0]["settings"]["shape"] is None


def test_a_preset_written_by_hand(project, cli):
    (project / "mine.toml").write_text("[Settings]\npenalty = 2")
    (record,) = cli(f"{RUN} --preset mine.toml --json").data
    assert (record["preset"], record["settings"]["penalty"], record["overrides"]) == ("mine", 2, {})


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{TUNE} --set penalty=1 --set negate=false", "nothing to tune"),
        (f"{TUNE} --protocol zsl", "one protocol"),
        (f"{TUNE} --folds 6", "1 to 5 folds"),
        (f"{TUNE} --name ../up", "cannot name a new preset"),
        (f"{TUNE} --name fast", "cannot name a new preset"),
        (f"{RUN} --preset tuned", "Unknown preset 'tuned'"),
        ("run --method nearest.py --protocol zsl --dataset A --calibrate", "needs a gzsl protocol"),
    ],
)
def test_mistakes(project, cli, line, message):
    assert message in cli(line, code=1).stderr
    assert not (project / "results").exists()


def test_a_method_that_always_fails_writes_no_preset(project, cli):
    (project / "nearest.py").write_text(TUNABLE.replace("s.T @ s +", "s @ s +"))
    assert "Every trial of Nearest failed" in cli(f"{TUNE} --trials 2", code=1).stderr
    assert not (project / "results" / "presets").exists()


class Biased(Prototypes):
    def scorer(self, classes):
        score = super().scorer(classes)
        return lambda features: score(features) + 40 * classes.seen


@pytest.mark.parametrize("protocol", ["gzsl", "lifelong-gzsl", "lifelong-gzsl-agnostic"])
def test_calibration_stands_beside_the_raw_result_and_leaves_it_alone(protocol):
    tasks = two_tasks()[: 1 + protocol.startswith("lifelong")]
    raw, calibrated = run(Biased, protocol, tasks, calibrate=True)
    (alone,) = run(Biased, protocol, tasks, results="alone")
    assert (raw["id"], raw["stages"], raw["calibrated"]) == (alone["id"], alone["stages"], False)
    assert raw["H"] < 30 < 80 < calibrated["H"]
    assert calibrated["stages"][0]["diagnostics"]["seen_offset"] == pytest.approx(40, abs=5)
    assert zslbench.leaderboard()["calibrated"].tolist() == [True, False]


@pytest.mark.filterwarnings("ignore:.*chance")
def test_the_offset_does_not_depend_on_test_rows():
    datasets = [Given("A", make_data()), Given("B", with_other_tests(make_data()))]
    _, first, _, second = run(Biased, "gzsl", datasets, calibrate=True)
    assert first["stages"][0]["diagnostics"] == second["stages"][0]["diagnostics"]


def test_a_model_saved_with_calibration_predicts_with_it():
    data = make_data()
    for calibrate, low, high in ((False, 0, 0.3), (True, 0.8, 1)):
        run(Biased, "gzsl", Given("A", data), calibrate=calibrate, save_model="model.h5")
        found = zslbench.predict("model.h5", data.features[data.test_unseen], top=1, method=Biased)
        assert low <= np.mean(found.iloc[:, 2] == [f"kind{c}" for c in data.labels[data.test_unseen]]) <= high


def test_calibration_needs_rows_to_hold_out():
    with pytest.raises(ZslbenchError, match="more than one training row"):
        run(Prototypes, "gzsl", Given("A", make_data(rows=2)), calibrate=True)


@given(st.integers(0, 1000), st.floats(-3, 3))
def test_the_best_offset_is_near_the_best_of_a_fine_search(seed, bias):
    random, seen = np.random.default_rng(seed), np.arange(6) < 4
    labels = np.arange(600) % 6
    scores = random.normal(size=(600, 6)) + 2 * np.eye(6)[labels] + bias * seen

    def balance(offset):
        return Result(Ranks.of(scores - offset * seen, labels, seen), labels, labels).metric("H")

    found = balance(Ranks.of(scores, labels, seen).best_offset())
    assert found >= 0.97 * max(map(balance, np.linspace(bias - 2, bias + 2, 41)))
