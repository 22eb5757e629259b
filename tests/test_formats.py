"""Files of each format version still open. Add an archive for a new version, and never remake an old one.

An archive holds a made-up data set, a tuned preset, two records, a model of each family, and what they gave.
"""

import json
import zipfile
from pathlib import Path

import pytest

import zslbench
from support import run
from zslbench.data.storage import read_store


@pytest.fixture(params=sorted(Path(__file__).with_name("formats").glob("*.zip")), ids=lambda path: path.stem)
def expected(request, workspace):
    with zipfile.ZipFile(request.param) as archive:
        archive.extractall(workspace)
    return json.loads((workspace / "expected.json").read_text())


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
