from dataclasses import replace

import numpy as np
import pytest

from support import Given, Prototypes, make_data, run, write_xlsa17
from zslbench import ZslbenchError
from zslbench.data.layouts.on_disk import OnDisk
from zslbench.data.task import Task

DATA = make_data()


def load(path):
    return Task.load(OnDisk(path))


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"feature_file": "My Backbone.MAT"},
        {"features": DATA.features.astype("float64")},
        {"att": DATA.semantics},
        {"att": DATA.semantics, "allclasses_names": None},
        {"allclasses_names": None, "comment": "saved again"},
        {"allclasses_names": DATA.class_names},
        {"labels": DATA.labels + 1.0, "trainval_loc": DATA.trainval[::-1] + 1.0},
        {"train_loc": DATA.test_seen + 1, "val_loc": DATA.test_unseen + 1},
    ],
)
def test_files_as_people_save_them_give_the_same_data(workspace, changes):
    task = load(write_xlsa17(workspace / "Birds", DATA, **changes))
    assert (task.name, task.digest) == ("Birds", Task.load(Given("A", DATA)).digest)
    if changes.get("allclasses_names", ()) is not None:
        assert task.data.class_names == DATA.class_names


@pytest.mark.parametrize(
    "sizes", [{"seen": 250, "rows": 257}, {"seen": 300, "rows": 3}, {"seen": 1, "rows": 4}]
)
def test_narrow_integers_and_square_matrices_are_read_right(workspace, sizes):
    data = make_data(**sizes)  # the first has exactly 255 classes and 65,535 rows; the last, square ones
    assert load(write_xlsa17(workspace / "A", data)).digest == Task.load(Given("A", data)).digest


def with_nan():
    features = DATA.features.copy()
    features[41, 3] = np.nan
    return features.T


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"trainval_loc": DATA.trainval}, "'trainval_loc' holds 0, but .* from 1 to 315"),
        ({"test_seen_loc": [11.5]}, r"'test_seen_loc' holds 11\.5"),
        ({"test_unseen_loc": [316]}, "'test_unseen_loc' holds 316"),
        ({"labels": DATA.labels}, "'labels' holds 0"),
        ({"labels": DATA.labels[1:] + 1}, "314 labels for features of shape"),
        ({"att": None}, "lacks att"),
        ({"att": "text"}, "semantics must be a matrix|'labels' holds"),
        ({"features": with_nan()}, "NaN or infinity in row 42"),
        ({"test_seen_loc": [1, 11]}, "row 1 .*both in training and in test"),
        ({"test_seen_loc": [11, 11]}, "row 11 .*more than once"),
        ({"test_seen_loc": [12], "test_unseen_loc": [11]}, f"both seen and unseen: kind{DATA.labels[0]}"),
        ({"test_seen_loc": [315], "test_unseen_loc": [241]}, "tested as seen but without training rows"),
        ({"test_unseen_loc": [], "test_seen_loc": []}, "'test_unseen' has no rows, and neither"),
    ],
)
def test_faults_are_refused_by_name(workspace, changes, message):
    with pytest.raises(ZslbenchError, match=message):
        load(write_xlsa17(workspace / "A", DATA, **changes))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda whole: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS pointer"),
        (lambda whole: b"\n<!DOCTYPE html><title>404</title>" * 9, "HTML page"),
        (lambda whole: whole[: len(whole) // 2], "cut off"),
        (lambda whole: b"", "cut off"),
        (lambda whole: b"1,2,3\n" * 99, "not a MAT file"),
    ],
)
def test_what_is_not_a_mat_file_is_identified(workspace, spoil, message):
    file = write_xlsa17(workspace / "A", DATA) / "res101.mat"
    file.write_bytes(spoil(file.read_bytes()))
    with pytest.raises(ZslbenchError, match=f"res101.mat is .*{message}"):
        load(file.parent)


def test_choosing_the_feature_file(workspace):
    folder = write_xlsa17(workspace / "A", DATA)
    for stray in ("binaryAtt_splits.mat", "._res101.mat", "classes.txt"):
        (folder / stray).touch()
    original = load(folder).digest
    write_xlsa17(folder, replace(DATA, features=DATA.features * 2), "vit.mat")
    with pytest.raises(ZslbenchError, match=r"several feature files: res101\.mat, vit\.mat"):
        load(folder)
    assert load(folder / "res101.mat").digest == original != load(folder / "vit.mat").digest
    for file in ("res101.mat", "vit.mat"):
        (folder / file).unlink()
    with pytest.raises(ZslbenchError, match="no feature file"):
        load(folder)


def test_a_data_set_is_named_after_its_folder_as_spelled(workspace, monkeypatch):
    folder = write_xlsa17(workspace / "cub, v2", DATA)
    (workspace / "Linked").symlink_to(folder)
    assert [run(Prototypes, "zsl", name)[0]["dataset"] for name in ("cub, v2/", "Linked")] == [
        "cub, v2",
        "Linked",
    ]
    monkeypatch.chdir(folder)
    assert load(".").name == "cub, v2"


def test_oddities_are_said(workspace):
    semantics = np.vstack([DATA.semantics, np.zeros(6)])
    odd = replace(
        DATA, test_seen=DATA.test_seen[5:], semantics=semantics, class_names=[*DATA.class_names, "ghost"]
    )
    notes = " ".join(load(write_xlsa17(workspace / "A", odd)).notes)
    assert f"no test images for kind{DATA.labels[0]};" in notes
    assert "no images in any split for ghost" in notes
    assert "(an all-zero class vector) for ghost" in notes
