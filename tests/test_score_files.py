"""Matching a file of scores to a data set's rows and classes."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from support import make_data
from zslbench import ZslbenchError
from zslbench.data.importing.scores import read_scores

DATA = make_data(seen=3, unseen=2, rows=4)
SCORES = 1 + np.random.default_rng(0).random((20, 5)) * 1e-9  # which float32 could not tell apart
ROWS, LABELS = np.array([9, 3, 4]), np.array([3, 1])
RIGHT = SCORES[np.ix_(ROWS, LABELS)].tolist()


def table(rows=range(1, 21), classes=DATA.class_names, heading="row"):
    return pd.DataFrame(SCORES, pd.Index(rows, name=heading), classes)


@pytest.fixture
def read(workspace):
    def invoke(frame, **changes):
        frame.to_csv("s.csv")
        return read_scores(workspace / "s.csv", replace(DATA, **changes), "A", ROWS, LABELS).tolist()

    return invoke


def test_rows_and_classes_come_in_the_order_asked_for(read):
    assert read(table()[::-1].iloc[:, ::-1]) == RIGHT
    assert read(table(classes=range(1, 6))) == RIGHT
    assert read(table().reset_index().assign(truth="kind1")) == RIGHT
    assert read(table().reset_index().set_index("kind0").iloc[:, ::-1]) == RIGHT


def test_arrays_keep_their_precision(workspace):
    np.savez("s.npz", scores=SCORES, rows=np.arange(1, 21), classes=DATA.class_names)
    assert read_scores(workspace / "s.npz", DATA, "A", ROWS, LABELS).tolist() == RIGHT


def test_row_names_from_0_do_not_shift_the_numbers(read):
    index = [str(row) for row in range(20)]
    assert read(table(), row_names=index) == read(table(range(20)), row_names=index) == RIGHT
    with pytest.raises(ZslbenchError, match="has a row 0"):
        read(table(range(20)))


def test_rows_that_could_be_numbers_or_names_need_a_heading(read):
    backwards = range(20, 0, -1)
    changes = {"row_names": [str(row) for row in backwards]}
    with pytest.raises(ZslbenchError, match="Head them 'row number' or 'id'"):
        read(table(), **changes)
    assert read(table(heading="row number"), **changes) == RIGHT
    assert read(table(backwards, heading="id"), **changes) == RIGHT


def test_classes_whose_names_are_numbers(read):
    for classes in (range(5), range(1, 6)):
        assert read(table(classes=classes), class_names=list("01234")) == RIGHT
    with pytest.raises(ZslbenchError, match="'name 3'"):
        read(table(classes=range(1, 6)), class_names=list("52341")[::-1])
    assert read(table(classes=[f"name {n}" for n in "54321"]), class_names=list("54321")) == RIGHT


def test_a_class_does_not_take_the_column_of_one_spelled_alike(read):
    with pytest.raises(ZslbenchError, match="classes"):
        read(table(classes=["a", "b", "c", "d", "e"]), class_names=["b", "B", "c", "d", "e"])
