"""A tuned preset that has met a run's test data is found out by the rows' contents."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import zslbench
from support import Given, make_data, run
from zslbench.data.splits import resplit

DATA = make_data(noise=1)


@pytest.fixture(autouse=True)
def tuned():
    return zslbench.tune("rrzsl", "gzsl", Given("A", DATA), trials=2, folds=1, progress=False)


def judged(data, protocol="gzsl", **options):
    record, *_ = run("rrzsl", protocol, Given("B", data), preset="tuned", **options)
    return record["selection"], " ".join(record["notes"])


def test_its_own_split_is_clean_under_any_name():
    assert judged(DATA) == ("validation", "")
    assert judged(DATA, "generalised-few-shot") == ("validation", "")


def test_another_split_of_the_same_rows_is_ranked_apart(cli):
    other = resplit(DATA, seed=1)
    selection, note = judged(replace(other, class_names=(), semantics=2 * other.semantics))
    assert selection == "overlap"
    assert "tuned on rows of A that are test rows here" in note
    assert "(overlap: " in cli("leaderboard").stdout
    assert judged(DATA, splits=1)[0] == judged(DATA, "continual-static")[0] == "overlap"


def test_so_are_other_images_of_a_class_that_is_now_unseen():
    other = resplit(replace(DATA, features=DATA.features + 0.01), seed=1)
    assert judged(other) == (
        "overlap",
        "rrzsl's preset 'tuned' was tuned on classes of A that are unseen here.",
    )


def test_the_later_tasks_of_a_stream_were_revisited():
    assert judged(DATA, "continual-dynamic")[0] == "revisited"


def test_another_data_set_is_said_and_ranked_with_the_rest():
    assert judged(make_data(5)) == ("validation", "rrzsl's preset 'tuned' was tuned on other data: A.")


def test_a_copy_inside_the_data_set_is_no_fault_of_the_presets():
    features = DATA.features.copy()
    features[DATA.test_seen] = features[DATA.trainval[::2]]
    assert judged(replace(DATA, features=features))[0] == "validation"


def test_a_preset_of_format_1_says_that_it_cannot_be_checked(tuned):
    path = Path(tuned["path"][0])
    path.write_text(
        re.sub(r"\[sketch\].*", "", path.read_text(), flags=re.S).replace("version = 2", "version = 1")
    )
    assert judged(DATA) == ("validation", "")
    assert "too old to be checked" in judged(replace(DATA, trainval=np.array(DATA.trainval[1:])))[1]
