"""The published archives as they really unpack, and folders with several split or feature files."""

import io
import re
import struct
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
from scipy.io import loadmat, savemat

from support import Given, make_data, write_xlsa17
from zslbench.cli.datasets.shared import load_tasks
from zslbench.data import home, limits
from zslbench.data.layouts import download, matfile
from zslbench.data.task import Task

DATA = make_data()
TUNED = replace(DATA, features=DATA.features * 2)
SENTENCES = replace(DATA, semantics=DATA.semantics + 1)
BOTH = replace(TUNED, semantics=SENTENCES.semantics)


def is_read_as(path, name, data):
    (task,) = load_tasks(path)
    return (task.name, task.digest) == (name, Task.load(Given(name, data)).digest)


def add_file(path, data, kind):
    """Write the split file or the feature file of `data` under any name."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    (write_xlsa17(Path(".spare"), data) / f"{kind}.mat").rename(path)


def test_split_files_are_told_by_their_keys(workspace):
    add_file("birds/vit_splits.mat", DATA, "res101")
    add_file("birds/sentences.mat", SENTENCES, "att_splits")
    savemat("birds/notes.mat", {"comment": "neither"})
    assert is_read_as("birds", "birds", SENTENCES)
    add_file("birds/att_splits.mat", DATA, "att_splits")
    assert is_read_as("birds", "birds", DATA)
    assert is_read_as("birds/sentences.mat", "birds-sentences", SENTENCES)


def test_two_feature_files_get_two_names_and_one_may_borrow_labels(workspace, cli):
    write_xlsa17(workspace / "birds", DATA)
    savemat("birds/tuned.mat", {"features": TUNED.features})
    add_file("birds/sent_splits.mat", SENTENCES, "att_splits")
    assert is_read_as("birds/res101.mat", "birds-res101", DATA)
    assert is_read_as("birds/tuned.mat", "birds-tuned", TUNED)
    assert is_read_as("birds/tuned.mat+sent_splits.mat", "birds-tuned-sent_splits", BOTH)
    assert "as in birds/res101.mat+sent_splits.mat" in cli("data check birds/sent_splits.mat", code=1).stderr
    assert "with the labels of res101.mat" in cli("data add birds").stdout
    assert list(home.kept_files()) == ["birds-res101", "birds-tuned"]
    savemat("birds/other.mat", {"labels": DATA.labels[::-1] + 1})
    assert "differ" in cli("data check birds/tuned.mat", code=1).stderr


@pytest.mark.parametrize("feature_files", [["i3d"], ["c3d", "i3d"]])
def test_split_folders_find_the_features_above_them_and_every_advised_path_works(cli, feature_files):
    for name in feature_files:
        add_file(f"acts/{name}.mat", DATA, "res101")
    for number in (1, 2):
        add_file(f"acts/split_{number}/att_splits.mat", DATA, "att_splits")
        add_file(f"acts/split_{number}/wv_splits.mat", SENTENCES, "att_splits")
    for path in ("acts", "acts/i3d.mat"):
        advised = re.search(r"inside it: (.*)\.", cli(f"data check {path}", code=1).stderr)[1].split(", ")
        assert [load_tasks(path)[0].name[-7:] for path in advised] == ["split_1", "split_2"]
    if len(feature_files) == 1:
        assert is_read_as("acts/split_2/wv_splits.mat", "acts-split_2-wv_splits", SENTENCES)
    cli("data add acts")
    assert len(home.kept_files()) == 2 * len(feature_files)


def unpacked_xlsa17():
    for seed, name in enumerate(["APY", "AWA1", "AWA2", "CUB", "SUN"]):
        write_xlsa17(Path("xlsa17/data", name), make_data(seed, width=200))
    Path("xlsa17/data/ImageNet").mkdir()
    savemat("xlsa17/data/ImageNet/ImageNet_splits.mat", {"hops2": [1001, 1002], "train_classes": [1, 2]})
    return Path("xlsa17")


def test_add_passes_over_imagenets_class_lists_and_goes_on_after_a_fault(cli):
    unpacked_xlsa17()
    assert "Passed over xlsa17/data/ImageNet" in cli("data add xlsa17").stderr
    assert list(home.kept_files()) == ["apy", "awa1", "awa2", "cub", "sun"]
    for path in home.kept_files().values():
        path.unlink()
    Path("xlsa17/data/AWA1/res101.mat").write_text("<html>")
    assert "res101.mat is an HTML page" in cli("data add xlsa17", code=1).stderr
    assert list(home.kept_files()) == ["apy", "awa2", "cub", "sun"]


def test_replace_does_not_let_one_of_two_namesakes_overwrite_the_other(workspace, cli):
    write_xlsa17(workspace / "lab/a/birds", DATA)
    write_xlsa17(workspace / "lab/b/birds", TUNED)
    assert "already stored" in cli("data add lab --replace", code=1).stderr
    assert is_read_as("birds", "birds", DATA)


@pytest.fixture
def server(monkeypatch):
    """Serves an xlsa17.zip on loopback, in ranges, and cuts each reply after the next of `cuts` bytes."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download, "_PAUSES", (0,))
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for path in sorted(unpacked_xlsa17().rglob("*.mat")):
            archive.write(path)
    state = SimpleNamespace(body=packed.getvalue(), tag="1", cuts=[], starts=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            start, size = int(self.headers.get("Range", "bytes=0-")[6:-1]), len(state.body)
            state.starts.append(start)
            self.send_response(206 if start else 200)
            self.send_header("Content-Range", f"bytes {start}-{size - 1}/{size}")
            self.send_header("Content-Length", str(size - start))
            self.send_header("ETag", state.tag)
            self.end_headers()
            self.wfile.write(state.body[start:][: state.cuts.pop(0) if state.cuts else None])

        def log_message(self, *args):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
        state.command = f"data fetch xlsa17 --url http://127.0.0.1:{listener.server_port}/xlsa17.zip"
        yield state
        listener.shutdown()


def test_a_cut_download_goes_on_at_once_or_when_repeated(workspace, cli, server):
    step = 2 * download._CHUNK
    server.cuts = [step, step, 0, 0]
    assert "Repeat the command to go on from the 0.3 MB" in cli(server.command, code=1).stderr
    cli(server.command)
    assert server.starts == [0, step, 2 * step, 2 * step, 2 * step]
    assert np.array_equal(home.Kept("sun").load().features, make_data(4, width=200).features)
    assert {path.suffix for path in (workspace / ".data").iterdir()} == {".h5"}


def test_a_download_starts_again_if_the_archive_has_changed(cli, server):
    server.cuts = [download._CHUNK, 0, 0]
    cli(server.command, code=1)
    server.tag = "2"
    cli(server.command)
    assert server.starts[-2:] == [download._CHUNK, 0]


def test_one_damaged_member_does_not_lose_the_others(cli, server):
    server.body = server.body[:50_000] + b"spoilt" + server.body[50_006:]
    assert "res101.mat is damaged" in cli(server.command, code=1).stderr
    assert list(home.kept_files()) == ["awa1", "awa2", "cub", "sun"]


@pytest.fixture
def imagenet(workspace):
    """Ten seen classes of 16, each of whose rows repeats its word vector. Every class has a .bin file."""
    vectors = np.random.default_rng(0).normal(size=(16, 3)).astype("float32")
    inner = workspace / "ImageNet/ImageNet2011_res101_feature/res101_1crop_feature"
    inner.mkdir(parents=True)
    (workspace / "ImageNet/ImageNet_w2v").mkdir()
    labels = np.arange(50) % 10
    seen = {"features": np.tile(vectors[labels], 2), "labels": labels + 1}
    savemat("ImageNet/ILSVRC2012.mat", seen | {f"{key}_val": value[:20] for key, value in seen.items()})
    ids = [f"n{number:08}" for number in range(1, 17)]
    savemat("ImageNet/ImageNet_w2v/ImageNet_w2v.mat", {"w2v": vectors, "wnids": ids})
    savemat("ImageNet/ImageNet_splits.mat", {"hops2": [12, 15], "train_classes": [1, 2]})
    for number, vector in enumerate(vectors, start=1):
        rows = np.tile(vector, (number, 2)).astype("<f8")
        (inner / f"{number}.bin").write_bytes(struct.pack("<ii", *rows.shape) + rows.tobytes())
    return inner


@pytest.mark.parametrize(
    ("option", "name", "numbers"),
    [
        ("", "imagenet-2", range(11, 17)),
        ("--unseen hops2", "imagenet-hops2", [12, 15]),
        ("--unseen ids.txt", "imagenet-2", [11, 16]),
    ],
)
def test_imagenets_unseen_classes_come_from_one_file_each(cli, imagenet, option, name, numbers):
    Path("ids.txt").write_text("n00000016\n11\n")
    cli(f"data add ImageNet {option}")
    task = Task.load(home.Kept(name))
    data = task.data
    assert [data.class_names[label] for label in task.unseen] == [f"n{number:08}" for number in numbers]
    assert (len(data.trainval), len(data.test_seen), len(data.test_unseen)) == (50, 20, sum(numbers))
    assert np.array_equal(data.features, np.tile(data.semantics[data.labels], 2))


def test_a_listed_imagenet_class_is_never_dropped(cli, imagenet):
    assert "class 1, 2, which is seen" in cli("data add ImageNet --unseen train_classes", code=1).stderr
    assert "Did you mean 'hops2'" in cli("data add ImageNet --unseen hop2", code=1).stderr
    (imagenet / "12.bin").unlink()
    assert "lacks 12.bin" in cli("data add ImageNet --unseen hops2", code=1).stderr
    (imagenet / "15.bin").write_bytes((imagenet / "15.bin").read_bytes()[:-8])
    assert "15.bin is empty or cut off" in cli("data add ImageNet", code=1).stderr
    assert list(home.kept_files()) == ["imagenet-1"]


def test_saes_imagenet_file_becomes_imagenet_2(cli):
    vectors = np.array([[1.0, 0], [1, 0], [0, 1], [2, 2], [3, 3]])  # two seen classes share a word
    train, test = np.arange(9) % 3, np.array([3, 4, 4])
    arrays = {"X_tr": np.eye(9), "X_te": np.ones((3, 9)), "S_tr": vectors[train], "Y": np.eye(3)[train]}
    arrays |= {"S_te_pro": vectors[[4, 3]], "X_te_cl_id": [[5], [4]], "Y_te": test[:, None] + 1}
    savemat("ImNet_2_demo_data.mat", arrays)
    cli("data add ImNet_2_demo_data.mat")
    data = home.Kept("imagenet-2").load()
    assert data.labels[data.trainval].tolist() == train.tolist()
    assert np.array_equal(data.semantics[data.labels], vectors[np.r_[train, test]])


@pytest.mark.parametrize(("limit", "key"), [("MOST_WIDTH", "features"), ("MOST_CLASSES", "att")])
def test_a_matrix_past_a_limit_is_refused_unread(workspace, cli, monkeypatch, limit, key):
    write_xlsa17(workspace / "A", DATA)
    monkeypatch.setattr(limits, limit, 20)
    monkeypatch.setattr(matfile, "MOST_CLASSES", limits.MOST_CLASSES)
    read = []
    monkeypatch.setattr(
        "scipy.io.loadmat", lambda *a, **k: read.extend(k["variable_names"]) or loadmat(*a, **k)
    )
    assert "past the limit" in cli("data check A", code=1).stderr
    assert "labels" in read
    assert key not in read


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("f.hdf5", "data import NAME --features f.hdf5"),
        ("f.h5", "data import NAME --features f.h5"),
        ("f.mat", "data import NAME --features f.mat"),
        ("f.zip", "Unpack it"),
        ("f.pkl", "never loads a pickle"),
    ],
)
def test_a_file_that_is_no_data_set_is_sent_to_the_right_command(cli, name, remedy):
    with h5py.File(name, "w") as file:
        file["features"] = DATA.features
    assert remedy in cli(f"data check {name}", code=1).stderr


def test_export_keeps_a_shared_space_and_says_what_other_code_will_see(cli):
    data = make_data(width=6, unseen=0)
    home.keep("pairs", replace(data, same_space=True, logit_scale=117.3))
    assert "share the features' space" in cli("data export pairs out").stdout
    assert is_read_as("out", "out", home.Kept("pairs").load())
