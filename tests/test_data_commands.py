"""`data fetch`, `add`, `list`, `check`, `split` and `export`."""

import io
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from scipy.io import loadmat

from support import make_data, write_xlsa17
from zslbench.data import limits
from zslbench.data.home import Kept
from zslbench.data.layouts.on_disk import OnDisk

FOLDERS = ["APY", "AWA1", "AWA2", "CUB", "SUN"]


@pytest.fixture
def serve(monkeypatch):
    """Serves one response on loopback, and gives its address."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    reply = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(reply["status"])
            self.send_header("Content-Length", str(reply["length"]))
            self.end_headers()
            self.wfile.write(reply["body"])

        def log_message(self, *args):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

        def offer(body, status=200, length=None):
            reply.update(body=body, status=status, length=length or len(body))
            return f"http://127.0.0.1:{server.server_port}/xlsa17.zip"

        yield offer
        server.shutdown()


def archive(workspace, extra=(), folders=FOLDERS):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as file:
        for seed, name in enumerate(folders):
            for path in write_xlsa17(workspace / "lab" / "xlsa17" / "data" / name, make_data(seed)).iterdir():
                file.write(path, f"xlsa17/data/{name}/{path.name}")
        for name, content in extra:
            file.writestr(name, content)
    return packed.getvalue()


def test_after_a_fetch_the_names_and_the_sequence_work(workspace, cli, serve):
    line = "run --method rrzsl --protocol lifelong-gzsl --dataset xlsa17 --json"
    assert "Run `zslbench data fetch xlsa17`" in cli(line, code=1).stderr
    cli(f"data fetch xlsa17 --url {serve(archive(workspace, [('xlsa17/README', 'hello')]))}")
    assert list(cli(line).data[0]["scores"]) == ["apy", "awa1", "cub", "sun"]
    assert sorted(path.name for path in (workspace / ".data").iterdir()) == [
        f"{n.lower()}.h5" for n in FOLDERS
    ]
    assert "Not here: flo. Run `zslbench data fetch flo`" in cli("data list").stdout
    assert "already here" in cli(f"data fetch xlsa17 --url {serve(b'', 404)}").stdout


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (lambda w: (b"gone", 404), "404"),
        (lambda w: (b"<html>Log in</html>",), "HTML page"),
        (lambda w: (archive(w)[:5000],), "cut off"),
        (lambda w: (archive(w)[:5000], 200, 10**6), "Could not download"),
        (lambda w: (b"PK" * 10**6, 200, 10**13), "larger than the limit"),
        (lambda w: (archive(w, [("../../CUB/out.mat", "x")]),), "unsafe path"),
        (lambda w: (archive(w, [("CUB/zeros.mat", bytes(120_000_000))]),), "would unpack"),
        (lambda w: (archive(w, folders=FOLDERS[:4]),), "no folder for sun"),
    ],
)
def test_a_bad_download_names_its_fault_and_leaves_nothing(workspace, cli, serve, reply, message):
    assert message in cli(f"data fetch xlsa17 --url {serve(*reply(workspace))}", code=1).stderr
    assert not list((workspace / ".data").iterdir())


def test_an_archive_of_too_many_files(workspace, cli, serve, monkeypatch):
    monkeypatch.setattr(limits, "MOST_MEMBERS", 9)
    assert "in 10 files" in cli(f"data fetch xlsa17 --url {serve(archive(workspace))}", code=1).stderr


def test_add_finds_a_labs_copies_and_other_features_are_ranked_apart(workspace, cli):
    archive(workspace)
    cli("data add lab")
    write_xlsa17(workspace / "vit" / "CUB", make_data(9))
    assert "--replace" in cli("data add vit/CUB", code=1).stderr
    first = cli("run --method rrzsl --protocol zsl --dataset cub").stdout
    assert "does not have the standard cub split's sizes" in first
    cli("data add vit/CUB --replace")
    cli("run --method rrzsl --protocol zsl --dataset cub")
    assert [row["seeds"] for row in cli("leaderboard --format json").data] == [1, 1]


def test_a_standard_split_is_recognised_under_any_folder_and_file_name(workspace, cli):
    labels = np.r_[np.arange(7057 + 1764) % 150, 150 + np.arange(2967) % 50]
    rows, random = np.split(np.arange(11788), [7057, 7057 + 1764]), np.random.default_rng(0)
    data = replace(make_data(seen=150, unseen=50), features=random.random((11788, 3)), labels=labels)
    folder = write_xlsa17(
        workspace / "birds", replace(data, trainval=rows[0], test_seen=rows[1], test_unseen=rows[2])
    )
    (folder / "att_splits.mat").rename(folder / "att_splits_original.mat")
    assert "--dataset cub" in cli("data add birds").stdout
    assert "may not hold the published features" in cli("data check cub").stdout


def test_check_says_the_sizes_the_variant_and_the_oddities(workspace, cli):
    data = make_data()
    data.features[:, 0], data.features[10], data.semantics[1] = 1, data.features[0], data.semantics[0]
    data.features[10, 0] = 1
    write_xlsa17(workspace / "A", data, val_loc=data.test_seen[:7] + 1)
    said = cli("data check A").stdout
    for words in (
        "315 images with 24 features",
        "16 seen classes with 160 training and 80 test images; 5 unseen classes with 75",
        "hold 7 test rows",
        "1 features are the same for every image",
        "1 test images have the same features as a training image: row 11",
        "kind0 = kind1",
    ):
        assert words in said


def test_split_is_seeded_or_listed(project, cli):
    for options in ("--seed 3", "--seed 3 --name again", "--seed 4", "--unseen KIND1,kind2 --name listed"):
        cli(f"data split A {options}")
    first, again, other, listed = (Kept(name).load() for name in ("A-split3", "again", "A-split4", "listed"))
    assert first.digest == again.digest != other.digest
    assert (len(first.trainval), len(first.test_seen), len(first.test_unseen)) == (17 * 12, 17 * 3, 4 * 15)
    assert set(listed.labels[listed.test_unseen]) == {1, 2}
    assert "did you mean" in cli("data split A --unseen kinds1", code=1).stderr


def test_export_reads_back_and_suits_other_code(project, cli):
    cli("data export A out")
    assert OnDisk("out").load().digest == OnDisk("A").load().digest
    images, split = loadmat("out/res101.mat"), loadmat("out/att_splits.mat")
    assert (images["features"].shape, images["labels"].shape, images["labels"].min()) == (
        (24, 315),
        (315, 1),
        1,
    )
    assert (split["att"].shape, split["allclasses_names"][2][0][0]) == ((6, 21), "kind2")
    train, validation = (split[key].ravel() for key in ("train_loc", "val_loc"))
    assert sorted([*train, *validation]) == split["trainval_loc"].ravel().tolist()
    assert set(images["labels"][train - 1, 0]).isdisjoint(images["labels"][validation - 1, 0])
    assert "not an empty folder" in cli("data export B out", code=1).stderr
