"""Files of each format version still open. Add an archive for a new version, and never remake an old one.

Each was written by the release that it is named after, from made-up data, and holds what its files gave there.

- version-1: a data set, a tuned preset, two records and a model of each family.
- version-1-tasks: records of all five protocols, and models of two or three tasks: lifelong and separate,
  calibrated, with class names in two tasks, and of a user's methods, whose code is in mine.py.
"""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

import zslbench
from support import run
from zslbench.data.storage import read_store

ARCHIVES = Path(__file__).with_name("formats")
SEVERAL = json.loads(zipfile.Path(ARCHIVES / "version-1-tasks.zip", "expected.json").read_text())
ROWS = np.array(SEVERAL["rows"], np.float32)


@pytest.fixture
def expected(workspace):
    shutil.unpack_archive(ARCHIVES / "version-1.zip", workspace)
    return json.loads((workspace / "expected.json").read_text())


@pytest.fixture
def several_tasks(workspace):
    shutil.unpack_archive(ARCHIVES / "version-1-tasks.zip", workspace)


def test_records_with_their_predictions(expected, cli):
    assert zslbench.leaderboard()[list(expected["board"][0])].to_dict("records") == expected["board"]
    assert "Classes of data" in cli("show rrzsl").stdout


def test_a_data_set_and_a_preset(expected, cli):
    assert "8 seen classes" in cli("data check data.h5").stdout
    (record,) = run("rrzsl", "gzsl", "data.h5", preset="results/presets/tuned", results="again")
    assert record["H"] == pytest.approx(next(row["H"] for row in expected["board"] if not row["calibrated"]))


def test_models(expected):
    rows = read_store(Path("data.h5")).features[::9]
    for method, answers in expected["predictions"].items():
        found = zslbench.predict(f"models/{method}.h5", rows, top=1)
        assert found["score"].tolist() == pytest.approx(answers["score"], rel=0.02, abs=0.02), method


def by_class(path, method, **options):
    """Each class's scores of the two rows."""
    found = zslbench.predict(path, ROWS, top=99, method=method, **options).sort_values("input")
    return found.groupby("label")["score"].agg(list).to_dict()


@pytest.mark.parametrize("name", SEVERAL["models"])
def test_a_model_of_several_tasks_gives_its_scores_also_once_saved_anew(several_tasks, name):
    method, scores = SEVERAL["models"][name]["method"], SEVERAL["models"][name]["scores"]
    zslbench.Model.load(f"models/{name}.h5", method).save("anew.h5")
    for task, expected in scores.items():
        found = by_class(f"models/{name}.h5", method, task=task)
        assert found.keys() == expected.keys()
        np.testing.assert_allclose([found[label] for label in expected], list(expected.values()), 0.02, 0.02)
    everything = by_class(f"models/{name}.h5", method)
    assert everything.keys() == {label for task in scores.values() for label in task}
    assert {len(values) for values in everything.values()} == {2}  # a class of two tasks is listed once
    assert by_class("anew.h5", method) == everything


def test_records_of_every_protocol(several_tasks, cli):
    board = zslbench.leaderboard().set_index("run")
    assert sorted(board.index) == sorted(SEVERAL["records"])
    for run_id, record in SEVERAL["records"].items():
        row = board.loc[run_id]
        assert (row["method"], row["protocol"]) == (record["method"], record["protocol"])
        shown = {metric: value for metric, value in record["mean"].items() if metric in row}
        assert shown
        assert row[list(shown)].to_dict() == pytest.approx(shown)
        assert "Classes of" in cli(f"show {run_id}").stdout
