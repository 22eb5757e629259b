from dataclasses import replace

import pytest

from support import Prototypes, make_data, run, write_xlsa17
from zslbench import ZslbenchError
from zslbench.data.layouts.on_disk import OnDisk
from zslbench.data.splits import NamedSplit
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
