"""`zslbench learn` and `model show`, on features."""

import csv
import errno
import io
import os
import signal
import subprocess
import sys
import threading
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import zslbench
from support import Given, make_data, run, shared_space
from zslbench import Model, ZslbenchError
from zslbench.support import hdf5

DATA = make_data()
NAMES = np.array(DATA.class_names)[DATA.labels]
TABLE = pd.DataFrame(DATA.semantics, index=DATA.class_names, columns=list("abcdef"))
QUICK = "--method nearest-mean"


def write_rows(name, rows, features=DATA.features, labels=NAMES):
    np.savez(f"{name}.npz", features=features[rows], labels=labels[rows])


def counts(path="m.h5"):
    return Model.load(path).classes


def accuracy(path, features, names):
    return (zslbench.predict(path, features, top=1)["label"] == names).mean()


def test_every_labelled_row_is_learned_and_none_twice(project, cli):
    assert "Learned 315 example(s).\n21 new class(es): " in cli("learn m.h5 --dataset A").stdout
    shown = cli("model show m.h5 --json").data
    assert shown["method"] == "analytic"
    assert [known["examples"] for known in shown["classes"]] == [15] * 21
    assert "kind0   A           15" in cli("model show m.h5").stdout
    before = Path("m.h5").read_bytes()
    write_rows("again", slice(None, None, -2), DATA.features * np.float32(1 + 1e-6))
    assert cli("learn m.h5 again.npz --json").data["repeated"] == 158
    assert "Nothing was new" in cli("learn m.h5 --dataset A").stdout
    assert Path("m.h5").read_bytes() == before


def test_sittings_share_one_regression_whatever_the_order_of_the_attributes(cli):
    write_rows("first", slice(0, 45))
    write_rows("second", slice(45, 300))
    TABLE.loc[np.unique(NAMES[:45])].to_csv("first.csv")
    TABLE.loc[np.unique(NAMES[45:300]), ::-1].to_csv("second.csv")
    TABLE.loc[NAMES[-1:]].to_csv("last.csv")
    cli("learn m.h5 --features first.npz --classes first.csv")
    cli("data import second --features second.npz --classes second.csv")
    cli("learn m.h5 --dataset second")
    assert cli("learn m.h5 --classes last.csv --json").data["new_classes"] == {NAMES[-1]: 0}
    assert len(cli("model show m.h5 --json").data["spaces"]) == 1
    assert accuracy("m.h5", DATA.features[:300], NAMES[:300]) > 0.9
    assert accuracy("m.h5", DATA.features[300:], NAMES[300:]) > 0.5


def test_one_new_class_or_one_more_example_however_it_is_spelled(cli):
    labels = np.array(["Grey_Wolf"] * 15 + ["cat"] * 15 + ["grey wolf"])
    features = DATA.features[[*range(30), 0]] + 0.01 * np.arange(31)[:, None]
    for name, rows in (("wolves", slice(15)), ("cats", slice(15, 30)), ("one", slice(30, 31))):
        write_rows(name, rows, features, labels)
        account = cli(f"learn m.h5 --features {name}.npz").stdout
    assert "1 class(es) with more examples: Grey_Wolf (+1)." in account
    assert counts() == {"Grey_Wolf": 16, "cat": 15}
    assert accuracy("m.h5", features[:30], labels[:30]) == 1
    assert "examples alone, not by text" in cli("learn m.h5 --add-class zebra", code=1).stderr
    write_rows("numbered", slice(4), labels=DATA.labels)
    assert "labels are numbers" in cli("learn m.h5 numbered.npz", code=1).stderr
    write_rows("relabelled", slice(3), features, labels[15:])
    assert "3 example(s) were learned before under another class" in cli("learn m.h5 relabelled.npz").stdout


def test_other_attributes_get_a_space_of_their_own_and_a_missing_column_is_refused(project, cli):
    write_rows("rows", slice(150))
    write_rows("more", slice(150, None))
    TABLE.to_csv("all.csv")
    TABLE.drop(columns="c").to_csv("short.csv")
    cli(f"learn m.h5 rows.npz --classes all.csv {QUICK}")
    assert "Not in the table's columns: 'c'" in cli("learn m.h5 more.npz --classes short.csv", code=1).stderr
    assert "space of their own" in cli("learn m.h5 --dataset B").stdout
    assert len(counts()) == 21  # B's classes have the same names


def test_classes_that_have_only_numbers_are_one_where_their_vectors_are():
    first, other = (replace(shared_space(seed), class_names=()) for seed in (0, 1))
    again = replace(first, features=first.features + 0.01)
    for name, data in (("one", first), ("two", again), ("three", other), ("three", other)):
        zslbench.learn("m.h5", dataset=Given(name, data), method="nearest-mean")
    assert counts() == {f"class {n}": 22 for n in range(8)} | {f"class {n} of three": 11 for n in range(8)}


def test_a_large_data_set_is_learned_from_its_file_and_rehearsed_on_a_part(project, cli, monkeypatch):
    write_rows("rows", slice(None))
    TABLE.to_csv("all.csv")
    cli("data import big --features rows.npz --classes all.csv")
    monkeypatch.setattr("zslbench.data.storage.IN_MEMORY_BYTES", 0)
    monkeypatch.setattr("zslbench.serving.rehearsal._ENOUGH_ROWS", 100)
    cli(f"learn m.h5 --dataset big {QUICK}")
    assert set(counts().values()) == {15}
    assert accuracy("m.h5", DATA.features, NAMES) > 0.95


def test_a_method_that_is_not_lifelong_takes_classes_but_no_more_examples(project, cli):
    write_rows("rows", slice(300))
    write_rows("more", slice(300, None))
    TABLE.drop(NAMES[-1]).to_csv("known.csv")
    TABLE.loc[NAMES[-1:]].to_csv("last.csv")
    cli("learn m.h5 rows.npz --classes known.csv --method rrzsl")
    cli("learn m.h5 --classes last.csv")
    assert accuracy("m.h5", DATA.features[300:], NAMES[300:]) == 1
    assert "not a lifelong method" in cli("learn m.h5 more.npz", code=1).stderr
    assert "trained by rrzsl, not by analytic" in cli("learn m.h5 more.npz --method analytic", code=1).stderr
    assert counts()[NAMES[-1]] == 0


def test_a_runs_model_learns_the_rows_that_the_run_kept_for_testing(project, cli):
    run("analytic", "gzsl", "A", save_model="m.h5")
    assert cli("model show m.h5 --json").data["held_out"] > 100
    changes = cli("learn m.h5 --dataset A --json").data
    assert (changes["rows"], changes["repeated"], changes["new_classes"]) == (155, 160, {})
    assert set(counts().values()) == {15}


def test_a_model_of_the_release_goes_on_learning(workspace, cli):
    with zipfile.ZipFile(Path(__file__).with_name("formats") / "version-1.zip") as archive:
        archive.extractall(workspace)
    data = zslbench.data.storage.read_store(Path("data.h5"))
    assert "not counted" in cli("model show models/analytic.h5").stdout
    changes = zslbench.learn("models/analytic.h5", dataset="data.h5")
    assert (changes.repeated, changes.rows) == (len(data.trainval), len(data.labels) - len(data.trainval))
    assert len(cli("model show models/analytic.h5 --json").data["spaces"]) == 1
    assert accuracy("models/analytic.h5", data.features, np.array(data.class_names)[data.labels]) > 0.8


def encoded(seed, prefix, cone):
    """Rows and class vectors that share a direction, as one encoder's do."""
    data = shared_space(seed, width=128, noise=0.03, prefix=prefix)
    axes = np.linalg.qr(np.random.default_rng(cone).normal(size=(128, 2)))[0].T.astype("float32")
    return replace(data, features=data.features + axes[0], semantics=data.semantics + axes[1])


def test_another_encoder_is_refused_by_its_record_or_by_its_values():
    def learn(data, **options):
        return zslbench.learn("m.h5", dataset=Given("more", data), method="nearest-mean", **options)

    about = {"backbone": "lab/a", "backbone digest": "1" * 16}
    learn(replace(encoded(0, "a", cone=0), about=about))
    assert len(learn(encoded(1, "b", cone=0)).new_classes) == 8
    before, foreign = Path("m.h5").read_bytes(), encoded(2, "c", cone=5)
    same_names = replace(encoded(3, "a", cone=0), semantics=encoded(0, "a", cone=0).semantics)
    for data, message in (
        (
            replace(encoded(2, "c", 0), about={"backbone": "lab/b", "backbone digest": "2" * 16}),
            "lab/b, not lab/a",
        ),
        (replace(encoded(2, "c", 0), features=foreign.features), "another encoder.*mean cosine"),
        (replace(encoded(2, "c", 0), semantics=foreign.semantics), "class vectors seem to come from another"),
        (same_names, "look nothing like their earlier examples"),
        (shared_space(), "24 features and the model's 128"),
        (replace(foreign, features=255 * foreign.features), "another scale"),
    ):
        with pytest.raises(ZslbenchError, match=message):
            learn(data)
    with pytest.raises(ZslbenchError, match="another encoder"):
        zslbench.predict("m.h5", foreign.features)
    assert Path("m.h5").read_bytes() == before
    assert learn(foreign, trust=True).rows == 88


def test_another_network_is_refused_though_neither_has_negative_features():
    generator = np.random.default_rng(0)
    busy, labels = generator.exponential(size=1024), np.repeat(np.arange(20), 2)
    model = Model.new("nearest-mean")
    for first in (0, 20):
        model.learn(busy * generator.exponential(size=(40, 1024)), first + labels)
    for rows, message in (
        (busy[::-1] * generator.exponential(size=(40, 1024)), "correlation"),
        (busy * generator.normal(size=(40, 1024)), "negative"),
    ):
        with pytest.raises(ZslbenchError, match=message):
            model.learn(rows, 40 + labels)


def test_a_full_disk_leaves_the_old_model(project, cli, monkeypatch):
    cli(f"learn m.h5 --dataset A {QUICK}")
    before = Path("m.h5").read_bytes()

    def full(file, content):
        file.failure = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return len(content)

    monkeypatch.setattr(hdf5._ForgivingFile, "write", full)
    assert "No space left" in cli("learn m.h5 --dataset B", code=1).stderr
    assert Path("m.h5").read_bytes() == before
    assert not list(project.glob(".*.partial")) + list(project.glob(".*.lock"))


def test_a_kill_while_writing_leaves_the_old_model_and_no_lock(project, cli):
    cli(f"learn m.h5 --dataset A {QUICK}")
    before = Path("m.h5").read_bytes()
    dying = (
        "import os, zslbench, zslbench.learning.file as file\n"
        "file.write_method = lambda *given, **options: os.kill(os.getpid(), 9)\n"
        "zslbench.learn('m.h5', dataset='B')"
    )
    assert subprocess.run([sys.executable, "-c", dying], check=False).returncode == -signal.SIGKILL
    assert Path("m.h5").read_bytes() == before
    assert "Learned 315" in cli("learn m.h5 --dataset B").stdout
    assert not list(project.glob(".*.partial"))


def test_lessons_at_the_same_time_are_all_kept_also_through_a_link():
    Path("link.h5").symlink_to("m.h5")
    options = [
        {"model": path, "dataset": Given(prefix, shared_space(seed, prefix=prefix)), "method": "nearest-mean"}
        for seed, (path, prefix) in enumerate([("m.h5", "a"), ("link.h5", "b"), ("m.h5", "c")])
    ]
    threads = [threading.Thread(target=zslbench.learn, kwargs=given) for given in options]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert list(counts().values()) == [11] * 24
    assert Path("link.h5").is_symlink()


def test_csv_keeps_names_as_text(cli):
    labels = np.array(["=1+1"] * 15 + ['a, "b"'] * 15)
    write_rows("rows", slice(30), labels=labels)
    cli(f"learn m.h5 rows.npz {QUICK}")
    lines = list(csv.DictReader(io.StringIO(cli("predict m.h5 rows.npz --top 1 --csv").stdout)))
    assert [line["label"] for line in lines] == ["'=1+1"] * 15 + ['a, "b"'] * 15
    assert min(float(line["probability"]) for line in lines) > 0.5


def test_what_cannot_be_meant(project, cli):
    cli("learn m.h5 --dataset A")
    np.savez("holed.npz", features=np.full((2, 24), np.nan), labels=["kind0", "kind1"])
    write_rows("typo", slice(30), labels=np.char.add(NAMES, "x"))
    TABLE.to_csv("all.csv")
    for line, message in (
        ("m.h5", "something to learn"),
        ("nearest.py --dataset A", "not a zslbench model"),
        ("m.h5 --dataset A --features holed.npz", "only one of"),
        ("m.h5 holed.npz", "NaN"),
        ("m.h5 typo.npz --classes all.csv", "did you mean"),
        ("m.h5 typo.npz", "would be new to this model"),
        ("m.h5 --dataset B --set power=0.3", "other settings (power)"),
        ("m.h5 .", "cannot read images"),
        ("new.h5 --dataset A --method zero-shot", "features' own space"),
    ):
        assert message in cli(f"learn {line}", code=1).stderr, line
    assert not Path("new.h5").exists()
