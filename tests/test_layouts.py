"""MAT v7.3, the SAE and ImageNet layouts, the store and its limits."""

import zipfile
from dataclasses import replace

import h5py
import numpy as np
import pytest
import torch
from scipy.io import loadmat, savemat

from support import PROTOCOLS, Given, Prototypes, make_data, run, write_xlsa17
from zslbench import ZslbenchError
from zslbench.data import storage as store
from zslbench.data.home import Kept
from zslbench.data.importing.arrays import read_features
from zslbench.data.layouts import xlsa17
from zslbench.data.layouts.on_disk import OnDisk
from zslbench.data.rows import FileRows
from zslbench.data.task import Task
from zslbench.evaluation import exams
from zslbench.learning import scoring
from zslbench.training import scaling

DATA = make_data()
DIGEST = Task.load(Given("A", DATA)).digest


def save_v73(path, arrays):
    """As MATLAB does: after a 512-byte header, transposed, with a cell's strings behind references."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for key, value in arrays.items():
            if np.asarray(value).dtype.kind in "OU":
                texts = [
                    np.frombuffer(str(np.ravel(cell)[0]).encode("utf-16-le"), "<u2")[:, None]
                    for cell in np.ravel(value)
                ]
                cells = [
                    file.create_dataset(f"#refs#/{key}{i}", data=text).ref for i, text in enumerate(texts)
                ]
                file.create_dataset(key, data=[cells], dtype=h5py.ref_dtype)
            else:
                file.create_dataset(key.replace(".", "/"), data=np.atleast_2d(value).T, compression="gzip")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


@pytest.mark.parametrize("features", [DATA.features.T, DATA.features])
def test_v73_gives_the_same_arrays_as_v5(workspace, features):
    folder = write_xlsa17(workspace / "A", DATA, features=features)
    for path in list(folder.iterdir()):
        save_v73(path, {key: value for key, value in loadmat(path).items() if not key.startswith("__")})
    task = Task.load(OnDisk(folder))
    assert (task.digest, task.data.class_names) == (DIGEST, DATA.class_names)
    (folder / "res101.mat").write_bytes((folder / "res101.mat").read_bytes()[:9000])
    with pytest.raises(ZslbenchError, match="cut off"):
        Task.load(OnDisk(folder))


@pytest.mark.parametrize("v73", [False, True])
def test_saes_demo_layout(workspace, v73):
    train, test = DATA.trainval, DATA.test_unseen
    ids = np.unique(DATA.labels[test])[::-1]
    arrays = {"X_tr": DATA.features[train], "X_te": DATA.features[test], "S_te_pro": DATA.semantics[ids]}
    arrays["S_tr"] = DATA.semantics[DATA.labels[train]]
    param = {"testclasses_id": ids[:, None] + 1, "test_labels": DATA.labels[test, None] + 1}
    if v73:
        save_v73(workspace / "awa_demo.mat", arrays | {f"param.{key}": value for key, value in param.items()})
    else:
        savemat("awa_demo.mat", arrays | {"param": param})
    task = Task.load(OnDisk("awa_demo.mat"))
    assert (task.name, len(task.seen), len(task.unseen)) == ("awa_demo", 16, 5)
    np.testing.assert_allclose(
        task.data.semantics[task.data.labels], DATA.semantics[DATA.labels[np.r_[train, test]]]
    )


@pytest.mark.parametrize("first_unseen_label", [21, 1])
def test_the_imagenet_layout(workspace, cli, first_unseen_label):
    random = np.random.default_rng(0)
    vectors = random.normal(size=(40, 6))
    folder = workspace / "ImageNet"
    folder.mkdir()
    labels = [np.arange(200) % 20, np.arange(60) % 20, 20 + np.arange(28) % 7]
    train, val, unseen = (np.tile(vectors[own], 2).T.astype("float32") for own in labels)
    seen = {"features": train, "labels": labels[0] + 1.0, "features_val": val, "labels_val": labels[1] + 1.0}
    save_v73(folder / "ILSVRC2012.mat", seen)
    save_v73(folder / "hops.mat", {"features": unseen, "labels": labels[2] - 20 + first_unseen_label})
    save_v73(
        folder / "w2v.mat", {"w2v": vectors, "wnids": [f"n{i:08}" for i in range(40)], "no_w2v_loc": [27, 33]}
    )
    cli("data add ImageNet")
    for name, sizes in (("imagenet-1", (16, 4, 160, 48, 12)), ("imagenet-2", (20, 6, 200, 60, 24))):
        task = Task.load(Kept(name))
        data = task.data
        assert (
            tuple(map(len, (task.seen, task.unseen, data.trainval, data.test_seen, data.test_unseen)))
            == sizes
        )
        rows = np.r_[data.trainval, task.test_rows()]
        assert np.array_equal(data.features[rows, :6], data.semantics[data.labels[rows]])
    assert Task.load(OnDisk(folder)).digest == task.digest


def test_files_are_converted_once_and_again_when_they_change(workspace, monkeypatch):
    reads, read = [], xlsa17.read_xlsa17
    monkeypatch.setattr(xlsa17, "read_xlsa17", lambda *files: reads.append(1) or read(*files))
    folder = write_xlsa17(workspace / "A", DATA)
    assert [Task.load(OnDisk(folder)).digest for _ in range(2)] == [DIGEST] * 2
    assert len(reads) == 1
    (cached,) = workspace.glob(".data/cache/*")
    cached.write_bytes(b"damaged")
    assert Task.load(OnDisk(folder)).digest == DIGEST
    write_xlsa17(folder, replace(DATA, features=-DATA.features))
    assert Task.load(OnDisk(folder)).digest != DIGEST
    assert list(workspace.glob(".data/cache/*")) == [cached]


def test_a_data_folder_that_cannot_be_written_does_not_stop_a_run(workspace):
    (workspace / ".data").touch()
    assert Task.load(OnDisk(write_xlsa17(workspace / "A", DATA))).digest == DIGEST


def test_a_store_from_a_later_release_or_with_changed_rows_is_refused(project, cli):
    cli("data add A --name kept")
    with h5py.File(project / ".data" / "kept.h5", "r+") as file:
        assert file.attrs["format_version"] == 2
        file["features"][0, 0] = 9
    assert "damaged" in cli("data check kept", code=1).stderr
    with h5py.File(project / ".data" / "kept.h5", "r+") as file:
        file.attrs["format_version"] = 3
    assert "Upgrade zslbench" in cli("data check kept", code=1).stderr


@pytest.fixture
def as_if_large(monkeypatch):
    def switch():
        monkeypatch.setattr(store, "IN_MEMORY_BYTES", 0)
        monkeypatch.setattr(scaling, "_MOST_KEPT", 0)
        monkeypatch.setattr(exams, "_MOST_SCORES_IN_MEMORY", 0)
        monkeypatch.setattr(scoring, "_CHUNK_SCORES", 200)

    return switch


@pytest.mark.filterwarnings("ignore:.*chance")
@pytest.mark.parametrize("method", ["eszsl", "rrzsl", "analytic", "lzsl", "sje", "sse", "cn-zsl", "ganzrl"])
def test_a_large_store_gives_the_same_results_from_the_file(project, as_if_large, method):
    options = {"preset": "small", "settings": {"epochs": 2} if method in ("lzsl", "ganzrl") else {}}
    small = run(method, PROTOCOLS[1:4], "A,B", results="small", **options)
    as_if_large()
    assert isinstance(OnDisk("A").load().features, FileRows)
    for found, expected in zip(run(method, PROTOCOLS[1:4], "A,B", **options), small, strict=True):
        assert found["mean"] == pytest.approx(expected["mean"], abs=1)


def test_mapped_training_rows_hold_no_test_row_and_are_the_methods_own(project, as_if_large):
    class Vandal(Prototypes):
        def fit(self, train):
            assert np.array_equal(train.features, DATA.features[DATA.trainval])
            assert train.features.untyped_storage().nbytes() == train.features.nbytes
            super().fit(train)
            train.features.zero_()
            assert np.array_equal(
                torch.cat([rows for rows, _ in train.chunks(50)]), DATA.features[DATA.trainval]
            )

    as_if_large()
    assert [record["H"] > 90 for record in run(Vandal, "gzsl", "A", seeds="0-1")] == [True] * 2


def test_many_candidate_classes_are_scored_in_chunks():
    sizes = []

    class Counted(Prototypes):
        def scorer(self, classes):
            points = classes.semantics @ self.maps[0]
            return lambda rows: sizes.append(len(rows) * len(points)) or -torch.cdist(rows, points)

    data = make_data(seen=20, unseen=4000, rows=1, width=8, noise=0)
    assert run(Counted, "zsl", Given("A", data))[0]["top1"] > 99
    assert max(sizes) <= scoring._CHUNK_SCORES < sum(sizes)


def test_absurd_shapes_are_refused_before_anything_is_read(workspace):
    folder = write_xlsa17(workspace / "A", DATA)
    for shapes in (
        {"features": (315, 10**9), "labels": (1, 315)},
        {"features": (315, 4), "labels": (1, 10**12)},
    ):
        with h5py.File(folder / "res101.mat", "w") as file:
            for key, shape in shapes.items():
                file.create_dataset(key, shape, "f4", chunks=True, fillvalue=1)
        with pytest.raises(ZslbenchError, match="declares the shape"):
            Task.load(OnDisk(folder))

    savemat(folder / "res101.mat", {"features": np.ones((24, 315)), "labels": DATA.labels + 1})
    whole, size = (folder / "res101.mat").read_bytes(), np.int32([24, 315]).tobytes()
    (folder / "res101.mat").write_bytes(whole.replace(size, np.int32([2**30, 2**30]).tobytes()))
    with pytest.raises(ZslbenchError, match="past the limit"):
        Task.load(OnDisk(folder))

    with (workspace / "x.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f4", "fortran_order": False, "shape": (10**9, 10**6)}
        )
    with zipfile.ZipFile("x.npz", "w") as archive:
        archive.write("x.npy")
    for name, message in (("x.npy", "cut off"), ("x.npz", "absurd shape")):
        with pytest.raises(ZslbenchError, match=message):
            read_features(workspace / name)
