"""What `fit` sees under streams, few shots and transductive protocols, and that every command works under each."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import zslbench
from support import Given, make_data, run, shared_space
from zslbench import Method, Model, Range, Settings, Unsuitable, ZslbenchError
from zslbench.reports.figures.drawing import board_figures
from zslbench.reports.leaderboard import View, read_leaderboard

pytestmark = pytest.mark.filterwarnings("ignore:.*chance")

ON_A_SPLIT = [
    "continual-static:tasks=3",
    "continual-dynamic:tasks=2",
    "generalised-few-shot:shots=2",
    "transductive-zsl",
    "transductive-gzsl",
]
IN_ONE_SPACE = ["few-shot:shots=4", "base-to-new:shots=4", "cross-domain:shots=4"]
NEW = ON_A_SPLIT + IN_ONE_SPACE


def data_for(protocol):
    if protocol.startswith("cross-domain"):
        return [Given(name, shared_space(seed, noise=0.4, prefix=name)) for seed, name in enumerate("ABC")]
    return [
        Given("A", shared_space(classes=12, noise=0.4) if protocol in IN_ONE_SPACE else make_data(noise=1.5))
    ]


class Penalty(Settings):
    penalty: float = 0.1


class Stream(Method):
    """Ridge regression from class vectors to features, on the sums of all tasks so far."""

    lifelong = True
    settings = Penalty()
    search_space = {"penalty": Range(0.01, 10, log=True)}  # noqa: RUF012

    def __init__(self):
        self.gram = self.cross = 0

    def fit(self, train):
        semantics = train.classes.semantics[train.labels]
        self.gram, self.cross = self.gram + semantics.T @ semantics, self.cross + semantics.T @ train.features

    def scorer(self, classes):
        ridge = self.settings.penalty * torch.eye(len(self.gram))
        prototypes = classes.semantics @ torch.linalg.solve(self.gram + ridge, self.cross)
        return lambda features: -(features[:, None] - prototypes).square().sum(2)


class Refitted(Stream):
    lifelong = False


def row_set(features):
    return {row.tobytes() for row in np.asarray(features)}


def spy(base=Stream, **declared):
    """A method that lists what it is handed, and those lists."""
    trains, scored, asked = [], [], []

    class Spy(base):
        def fit(self, train):
            trains.append(train)
            super().fit(train)

        def scorer(self, classes):
            asked.append(classes)
            score = super().scorer(classes)
            return lambda features: scored.append(features.clone()) or score(features)

    for name, value in declared.items():
        setattr(Spy, name, value)
    return Spy, trains, scored, asked


@pytest.mark.parametrize("protocol", NEW)
def test_fit_gets_each_row_once_and_no_row_or_class_before_its_turn(protocol):
    method, trains, scored, _ = spy()
    datasets = data_for(protocol)
    run(method, protocol, datasets)
    learned = [row_set(train.features) for train in trains]
    assert sum(map(len, learned)) == len(set.union(*learned))
    assert not set.union(*learned) & row_set(torch.cat(scored))
    vector_of = {
        row.tobytes(): dataset.data.semantics[label]
        for dataset in datasets
        for row, label in zip(dataset.data.features, dataset.data.labels, strict=True)
    }
    for train in trains:
        assert train.unlabelled is None
        assert train.labels.unique().tolist() == list(range(len(train.classes.semantics)))
        true = [vector_of[row.tobytes()] for row in train.features.numpy()]
        assert np.array_equal(train.classes.semantics[train.labels], true)


@pytest.mark.parametrize("protocol", NEW)
def test_every_method_gets_the_same_draws_from_a_seed(protocol):
    def drawn(seed, **declared):
        method, trains, _, _ = spy(**declared)
        run(method, protocol, data_for(protocol), seeds=seed)
        return [row_set(train.features) for train in trains]

    assert drawn(0) == drawn(0, incremental=True)
    assert (drawn(0) != drawn(1)) == ("shots" in protocol or "static" in protocol)


def test_a_static_stream_takes_classes_in_label_order_and_tests_a_fifth_against_all():
    method, trains, scored, asked = spy(incremental=True)
    run(method, "continual-static:tasks=3", Given("A", make_data()))
    assert [train.classes.ids.tolist() for train in trains] == np.arange(21).reshape(3, 7).tolist()
    assert [len(train.labels) for train in trains] == [7 * 12] * 3
    assert [(train.classes.task, train.classes.space) for train in trains] == [(0, 0), (1, 0), (2, 0)]
    assert [(len(classes.seen), int(classes.seen.sum())) for classes in asked] == [
        (21, 7),
        (21, 14),
        (21, 21),
    ]
    assert len(scored[-1]) == 21 * 3


def test_a_dynamic_stream_brings_its_share_of_both_sides():
    method, _, _, asked = spy(incremental=True)
    (record,) = run(method, "continual-dynamic", Given("A", make_data(seen=15)))
    assert [(int(c.seen.sum()), int((~c.seen).sum())) for c in asked] == [(3 * n, n) for n in range(1, 6)]
    assert record["stages"][-1]["learned"] == "task 5"


def test_a_lifelong_method_that_knows_only_tasks_is_asked_task_by_task():
    method, trains, _, asked = spy()
    (by_task,) = run(method, "continual-static:tasks=3", Given("A", make_data(noise=1.5)))
    for classes in asked:
        assert torch.equal(classes.semantics[classes.seen], trains[classes.task].classes.semantics)
    (at_once,) = run(spy(incremental=True)[0], "continual-static:tasks=3", Given("A", make_data(noise=1.5)))
    assert by_task["stages"] == at_once["stages"]


def test_any_other_method_is_refitted_and_ranked_apart_as_the_joint_bound(cli):
    method, trains, _, _ = spy(Refitted)
    joint, lifelong = run([method, Stream], "continual-static:tasks=3", Given("A", make_data(noise=1.5)))
    assert [len(train.classes.seen) for train in trains] == [7, 14, 21]
    assert (joint["joint"], lifelong["joint"]) == (True, False)
    assert joint["mean"] == pytest.approx(lifelong["mean"])  # sums lose nothing
    assert zslbench.leaderboard()[["joint", "rank"]].to_numpy().tolist() == [[False, 1], [True, 1]]
    assert "joint upper bound" in cli("leaderboard").stdout


@pytest.mark.parametrize(("protocol", "mixed"), [("transductive-zsl", False), ("transductive-gzsl", True)])
def test_unlabelled_rows_go_only_to_a_method_that_opts_in_and_never_to_its_inductive_result(protocol, mixed):
    data, (method, trains, _, _) = make_data(), spy(transductive=True)
    records = run(method, f"{protocol},zsl,gzsl", Given("A", data))
    assert [record["inductive"] for record in records] == [False] * 3
    unlabelled, nothing = (train.unlabelled for train in trains)
    assert nothing is None
    rows = np.r_[data.test_seen, data.test_unseen] if mixed else data.test_unseen
    assert vars(unlabelled).keys() == {"features", "classes"}
    assert row_set(unlabelled.features) == row_set(data.features[rows])
    label_of = {row.tobytes(): label for row, label in zip(data.features, data.labels, strict=True)}
    assert (
        np.count_nonzero(np.diff([label_of[row.tobytes()] for row in unlabelled.features.numpy()]))
        > len(rows) / 2
    )
    assert unlabelled.classes.seen.tolist() == [True] * 16 * mixed + [False] * 5


def test_any_other_method_runs_as_it_is_and_is_marked_inductive(cli):
    method, trains, _, _ = spy()
    marked, plain = run(method, "transductive-gzsl,gzsl", Given("A", make_data(noise=2)))
    assert (len(trains), marked["mean"], marked["inductive"], plain["inductive"]) == (
        1,
        plain["mean"],
        True,
        False,
    )
    assert cli("leaderboard").stdout.count("Spy (inductive)") == 1


def test_the_shots_of_unseen_classes_move_from_test_to_training_and_still_count_as_unseen():
    data, (method, trains, scored, _) = make_data(), spy()
    data.features[data.test_unseen[1:15:2]] = data.features[data.test_unseen[0:14:2]]  # copies go with them
    (record,) = run(method, "generalised-few-shot:shots=3", Given("A", data))
    assert sorted(trains[0].labels.bincount().tolist()) == [3] * 5 + [10] * 16
    assert not row_set(trains[0].features) & row_set(scored[-1])
    assert min(record["u"], record["s"]) > 90


@pytest.mark.parametrize("protocol", NEW)
def test_tuning_and_calibrating_use_no_row_but_those_that_the_run_learns(protocol):
    method, trains, scored, _ = spy(transductive=True)
    run(method, protocol, data_for(protocol))
    learned, tested = row_set(torch.cat([train.features for train in trains])), row_set(torch.cat(scored))
    first = row_set(trains[0].features)
    trains.clear()
    scored.clear()
    tuned = zslbench.tune(method, protocol, data_for(protocol), trials=2, folds=2, progress=False)
    shown = [train.unlabelled.features for train in trains if train.unlabelled]
    assert row_set(torch.cat([*(train.features for train in trains), *scored, *shown])) <= first
    assert tuned["failed_trials"].tolist() == [0]
    (record,) = run(method, protocol, data_for(protocol), preset="tuned", results="results")
    assert record["selection"] == "validation"
    if protocol.startswith(("few-shot", "transductive-zsl")):
        return
    trains.clear()
    raw, calibrated = run(method, protocol, data_for(protocol), calibrate=True, results="calibrated")
    understudy, model = trains[0::2], trains[1::2]
    for stand_in, real in zip(understudy, model, strict=True):
        assert row_set(stand_in.features) < row_set(real.features) <= learned
        assert not (stand_in.unlabelled and row_set(stand_in.unlabelled.features) & tested)
    assert "seen_offset" in calibrated["stages"][-1]["diagnostics"]
    assert not raw["calibrated"]


@pytest.mark.parametrize(
    "protocol", ["continual-static:tasks=4", "base-to-new:shots=6", "generalised-few-shot"]
)
def test_calibration_undoes_a_bias_to_the_seen_classes(protocol):
    class Biased(Stream):
        def fit(self, train):
            super().fit(train)
            self.plenty = train.classes.ids[train.labels.bincount() > 2]
            self.known = torch.cat([getattr(self, "known", self.plenty), self.plenty])

        def scorer(self, classes):
            score = super().scorer(classes)
            return lambda features: score(features) + 40 * torch.isin(classes.ids, self.known)

    raw, calibrated = run(Biased, protocol, Given("A", make_data(seen=40, attributes=4)), calibrate=True)
    metric = "mH" if "mH" in raw else "H"
    assert raw[metric] + 20 < calibrated[metric]


@pytest.mark.parametrize(
    "protocol", ["continual-static:tasks=4", "continual-dynamic:tasks=4", "cross-domain:shots=4"]
)
@pytest.mark.parametrize("method", [Stream, Refitted])
def test_a_broken_stream_resumes_with_the_same_result(protocol, method, monkeypatch):
    def records(folder):
        found = run(method, protocol, data_for(protocol), calibrate=True, results=folder)
        return [(record["id"], record["stages"], record["mean"]) for record in found]

    unbroken, fit, fitted = records("whole"), Model.fit, []

    def breaking(model, lessons):
        fitted.append(len(model.labels.taught))
        if len(fitted) == 5:
            raise ZslbenchError("power cut")
        return fit(model, lessons)

    monkeypatch.setattr(Model, "fit", breaking)
    with pytest.raises(ZslbenchError, match="power cut"):
        records("results")
    assert records("results") == unbroken
    assert min(fitted[5:]) == 2
    assert zslbench.compare(method.__name__, method.__name__)["low"].notna().any()


def test_reports_work_under_every_new_protocol(cli):
    class Rough(Stream):
        settings = Penalty(penalty=100)

    for protocol in NEW:
        run([Stream, Rough], protocol, data_for(protocol), seeds="0-1")
    compared = zslbench.compare("Stream", "Rough")
    assert compared["protocol"].nunique() == len(NEW)
    assert (compared["low"] <= compared["difference"]).all()
    for line in cli("leaderboard --method Stream --format json").data:
        assert "Classes of" in cli(f"show {line['run']}").stdout
    report = read_leaderboard(View())
    drawn = {board.protocol.kind: dict(board_figures(report, board, Path())) for board in report.boards}
    assert all("confusion" in figures for figures in drawn.values())
    assert (
        len(drawn["continual-static"]["forgetting"].axes)
        == len(drawn["cross-domain"]["forgetting"].axes)
        == 3
    )
    assert "seen-unseen" in drawn["base-to-new"]
    assert "mH" in zslbench.paper_table(format="md")


def test_options_show_in_the_name_and_filter_the_boards():
    records = run(Stream, "few-shot:shots=2,few-shot:Shots=16,few-shot", Given("A", shared_space(shots=16)))
    assert [record["protocol"] for record in records] == ["few-shot:shots=2", "few-shot"]
    for asked, count in (("few-shot", 2), ("few-shot:shots=2", 1), ("few-shot:shots=16", 1)):
        assert len(zslbench.leaderboard(protocol=asked)) == count


@pytest.mark.parametrize(
    ("protocol", "message"),
    [
        ("few-shot:shot5=2", "Did you mean 'shots'"),
        ("few-shot:shots=0", "greater than 0"),
        ("few-shot:4", "Write NAME:key=value"),
        ("few-shot:shots=1:shots=2", "twice"),
        ("few-shot", "The most is shots=6"),
        ("continual-static:tasks=9", "allow 2 to 8 tasks"),
        ("gzsl", "needs unseen classes"),
        ("cross-domain:shots=2", "two data sets or more"),
    ],
)
def test_what_cannot_be_cut_is_refused_with_the_cause(protocol, message):
    with pytest.raises(ZslbenchError, match=message):
        run(Stream, protocol, Given("A", shared_space()))


def test_what_cannot_run_is_skipped_with_the_reason_and_the_rest_runs():
    class SeenOnly(Stream):
        def scorer(self, classes):
            if not classes.seen.all():
                raise Unsuitable("it knows only seen classes.")
            return super().scorer(classes)

    with pytest.warns(UserWarning, match="Skipped") as caught:
        records = run(["zero-shot", SeenOnly], "few-shot:shots=2,gzsl,cross-domain", Given("A", make_data()))
    assert [(record["method"], record["protocol"]) for record in records] == [
        ("SeenOnly", "few-shot:shots=2")
    ]
    said = "\n".join(str(warning.message) for warning in caught)
    for reason in (
        "zero-shot needs class vectors in the features' own space",
        "only seen classes",
        "cross-domain on A",
    ):
        assert reason in said
    assert zslbench.status()[["state", "protocol"]].to_numpy().tolist() == [["skipped", "gzsl"]]


def test_class_splits_are_seeded_pooled_and_compared_in_pairs(cli):
    dataset, (method, trains, _, _) = Given("A", make_data(noise=2)), spy()
    records = run(method, "zsl", dataset, splits=3)
    assert len({tuple(train.classes.ids.tolist()) for train in trains}) == 3
    assert {len(train.classes.ids) for train in trains} == {16}
    again = run(Stream, "zsl", dataset, splits=4)
    assert [record["mean"] for record in again[:3]] == [record["mean"] for record in records]
    run(Stream, "zsl", dataset)
    board = zslbench.leaderboard()
    pooled, figures = board.query("splits == 3"), [record["top1"] for record in records]
    assert pooled["top1"].tolist() == pytest.approx([np.mean(figures)] * 2)
    assert pooled["top1_std"].tolist() == pytest.approx([np.std(figures, ddof=1)] * 2)
    assert len(board) == 3
    assert "Hidden: 1 run(s) on class splits that another row lacks." in board.attrs["notes"]
    assert set(zslbench.compare("Spy", "Stream")["over"]) == {"splits, classes"}


def test_class_splits_shuffle_the_halves_of_base_to_new_and_draw_unseen_classes_where_there_are_none():
    method, trains, _, _ = spy()
    run(method, "base-to-new:shots=2,gzsl", Given("A", shared_space(classes=10)), splits=2)
    halves = [train.classes.ids.tolist() for train in trains]
    assert [len(half) for half in halves] == [5, 5, 8, 8]
    assert halves[0] != halves[1]


def test_each_class_split_can_have_its_own_tuned_settings_in_one_row():
    dataset = Given("A", make_data(noise=2))
    assert len(zslbench.tune(Stream, "zsl", dataset, splits=2, trials=4, folds=1, progress=False)) == 2
    assert {record["selection"] for record in run(Stream, "zsl", dataset, splits=2, preset="tuned")} == {
        "validation"
    }
    assert zslbench.leaderboard()["splits"].tolist() == [2]


def test_a_sweep_takes_options_and_splits(project, cli):
    Path("study.toml").write_text(
        'methods = "nearest.py"\nprotocols = "generalised-few-shot:shots=2"\nsplits = 2'
    )
    runs = zslbench.sweep("study.toml", "A", progress=False)
    assert runs["split"].tolist() == [0, 1]
    assert {row["state"] for row in json.loads(cli("status --json").stdout)} == {"done"}


def test_copies_stay_on_one_side_of_a_static_stream():
    data, (method, trains, scored, _) = make_data(rows=10), spy()
    twice = replace(data, features=np.repeat(data.features[::2], 2, axis=0))
    run(method, "continual-static", Given("A", twice))
    assert not row_set(torch.cat([train.features for train in trains])) & row_set(torch.cat(scored))
