from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import Prototypes, make_data, run, write_xlsa17
from zslbench import ZslbenchError
from zslbench.data.checks import checked
from zslbench.data.layouts.on_disk import OnDisk
from zslbench.data.splits import NamedSplit, copy_groups, given_split, holdout, resplit
from zslbench.data.task import Task

AWA = "chimpanzee giant+panda leopard persian+cat pig hippopotamus humpback+whale raccoon rat seal"
SUN = (
    "archive art_school chemical_plant flea_market_indoor inn_indoor lab_classroom lake_natural mineshaft "
    "outhouse_outdoor shoe_shop"
)


def with_classes(folder, names):
    data = make_data()
    return write_xlsa17(folder, replace(data, class_names=[*data.class_names[: -len(names)], *names]))


@pytest.mark.parametrize("names", [AWA, SUN, AWA.title()])
def test_a_named_split_finds_its_classes_by_name(workspace, names):
    task = Task.load(NamedSplit(OnDisk(with_classes(workspace / "D", names.split())), "ganzrl"))
    assert task.unseen.tolist() == list(range(11, 21))
    assert (len(task.data.trainval), len(task.data.test_unseen)) == (11 * 15, 10 * 15)
    (record,) = run(Prototypes, "zsl", "./D@ganzrl")
    assert (record["dataset"], record["datasets"][0]["digest"]) == ("D@ganzrl", task.digest)


def test_a_split_that_does_not_apply(workspace):
    with_classes(workspace / "D", AWA.split()[1:])
    with pytest.raises(ZslbenchError, match="for AwA, SUN, and needs the classes chimpanzee"):
        run(Prototypes, "zsl", "D@ganzrl")
    with pytest.raises(ZslbenchError, match="Did you mean 'ganzrl'"):
        run(Prototypes, "zsl", "D@ganzr")


def test_data_without_copies_keeps_the_splits_that_were_published():
    data = make_data(seen=4, unseen=1, rows=5)
    split = resplit(data, seed=3)
    assert (split.test_seen.tolist(), split.test_unseen.tolist()) == (
        [2, 14, 18],
        [5, 6, 7, 8, 9, 20, 21, 22, 23, 24],
    )
    for groups in (None, copy_groups(data.features)):
        assert [part.tolist() for part in holdout(data.labels, 1, 2, groups)[1:]] == [
            [1, 5, 12, 17],
            [20, 21, 22, 23, 24],
        ]


@given(st.integers(0, 9999), st.booleans())
def test_copies_stay_on_one_side(seed, across_classes):
    data, random = make_data(seen=5, unseen=1, rows=6, width=4), np.random.default_rng(seed)
    originals = (
        random.integers(0, 36, 36) if across_classes else np.arange(36) // 6 * 6 + random.integers(0, 4, 36)
    )
    data = replace(data, features=data.features[originals])
    split = checked(resplit(data, seed))
    assert f"{36 - len(set(originals))} images are copies" in split.about["copies"]
    parts = holdout(data.labels, seed % 5, seed, copy_groups(data.features))
    for train, seen, unseen in ((split.trainval, split.test_seen, split.test_unseen), parts):
        assert set(originals[train]).isdisjoint(originals[np.r_[seen, unseen]])
        assert across_classes or len(train) + len(seen) + len(unseen) == 36


def test_only_equal_rows_are_copies():
    rows = np.array([[0.0, 1], [1, 0], [-0.0, 1], [0, -1], [1, 0]])
    assert copy_groups(rows).tolist() == [0, 1, 0, 3, 1]


def test_given_groups_stay_together_too():
    pairs = np.arange(21 * 16) // 2
    split = resplit(make_data(rows=16), 0, groups=pairs)
    assert set(pairs[split.trainval]).isdisjoint(pairs[split.test_seen])
    assert len(split.test_seen) == 17 * 4


def test_a_given_split_loses_the_training_copies_of_its_test_rows():
    data, test = make_data(), np.arange(315) % 15 >= 10
    data.features[2] = data.features[12]
    split = given_split(data, test)
    assert split.test_seen.tolist() == np.flatnonzero(test).tolist()
    assert np.setdiff1d(np.flatnonzero(~test), split.trainval).tolist() == [2]
    assert split.about["copies"].startswith("1 training images")
