"""`zslbench data extract`: how folders and lists are understood, copies, and plugins' encoders."""

import re
import shutil
import textwrap
import wave
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tiny_models import blotches, save_model, write_pictures
from zslbench import ZslbenchError
from zslbench.data.encoders.copies import find_copies
from zslbench.data.encoders.extract import read_folder
from zslbench.data.encoders.folders import files_under
from zslbench.data.encoders.levels import label_by_folders
from zslbench.data.encoders.models.vision import ImageModel
from zslbench.data.encoders.pair import Encoders
from zslbench.data.home import Kept

ANIMALS = ["ant", "bee", "cat", "dog"]


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("clip"), "clip")


@pytest.fixture
def extracted(cli, clip):
    """Extracts the folder `pics`, and returns the data set and all that was printed."""

    def invoke(options=""):
        output = cli(f"data extract pics --replace --backbone {clip} {options}").output
        return Kept("pics").load(), " ".join(output.split())

    return invoke


def labelled(folders, **options):
    files = [Path("top", folder, "1.png") for folder in folders.split()]
    return label_by_folders(Path("top"), files, **{"fewest": 2} | options)


def files_of(data, rows):
    return sorted(data.row_names[row] for row in rows)


@pytest.mark.parametrize(
    ("folders", "labels", "test"),
    [
        ("ant bee", "ant bee", None),
        ("ant ant/more bee bee/more", "ant ant bee bee", None),
        ("ant/clip1 ant/clip2 bee/clip3", "ant ant bee", None),
        ("ant/images bee/images", "ant bee", None),
        ("ant bee cat/train cat/test", "ant bee cat cat", None),
        ("photos/ant photos/bee", "ant bee", None),
        ("train/ant train/bee", "ant bee", None),
        ("car ship train test_tube tram", "car ship train test_tube tram", None),
        ("bullet_train steam_train", "bullet_train steam_train", None),
        ("a b c", "a b c", None),
        ("A/A_1 A/A_2 B/B_1", "A A B", None),
        ("a/abbey a/attic/dark b/barn", "abbey attic/dark barn", None),
        ("train/ant validation/ant test/ant test/bee", "ant ant ant bee", "0011"),
        ("train/ant train/bee val/ant val/bee", "ant bee ant bee", "0011"),
        ("Training/train Training/car Testing/train Testing/car", "train car train car", "0011"),
        ("seg_train/seg_train/ant seg_train/seg_train/bee seg_test/seg_test/ant", "ant bee ant", "001"),
        ("images/train2017/ant images/val2017/bee", "ant bee", "01"),
        ("ant/train ant/test bee/train bee/test", "ant ant bee bee", "0101"),
        ("train/a/abbey train/b/barn val/a/abbey", "abbey barn abbey", "001"),
        ("train/ant val/bee test", "ant bee", "01"),
        ("train/ant test/bee unsorted/ant", "ant bee", "01"),
    ],
)
def test_each_level_of_folders_gets_its_role(folders, labels, test):
    found = labelled(folders)
    assert found.labels == labels.split()
    assert found.test == (test and [flag == "1" for flag in test])
    assert "names the classes" in found.about["folders"]
    assert ("in no class or split, left out" in found.about) == (len(found.labels) < len(folders.split()))


@pytest.mark.parametrize(
    "folders", ["day/ant day/bee night/ant night/bee", "seen/ant unseen/bee", "train/ant holdout/bee"]
)
def test_a_doubtful_level_is_refused_until_an_option_or_the_class_table_settles_it(folders):
    with pytest.raises(ZslbenchError, match=r"--class-level 1 for .* --class-level 2 for ant, bee"):
        labelled(folders)
    assert set(labelled(folders, class_level=2).labels) == {"ant", "bee"}
    assert set(labelled(folders, known=lambda: ANIMALS).labels) == {"ant", "bee"}
    assert set(labelled(folders, class_level=1).labels).isdisjoint(ANIMALS)


def test_splits_without_classes_are_refused_and_one_class_can_be_enough():
    with pytest.raises(ZslbenchError, match=r"test, train are splits, not classes.*--labels"):
        labelled("train test")
    assert labelled("zebra zebra/more", fewest=1).labels == ["zebra", "zebra"]
    assert labelled("train/zebra", fewest=1).labels == ["zebra"]
    with pytest.raises(ZslbenchError, match="--class-level"):
        labelled("zebra/monday zebra/tuesday", fewest=1)


def test_links_are_followed_but_not_in_circles(workspace):
    write_pictures("pics", ["ant", "bee", ".hidden"], 1)
    write_pictures("elsewhere", ["more"], 1)
    Path("pics/ant/linked").symlink_to(workspace / "elsewhere" / "more")
    Path("pics/bee/up").symlink_to(workspace)
    Path("elsewhere/more/back").symlink_to(workspace / "pics" / "ant")
    found = [path.as_posix() for path in files_under(Path("pics"), {".png"})]
    assert found == ["pics/ant/0.png", "pics/ant/linked/0.png", "pics/bee/0.png"]
    Path("pics/cat").symlink_to(workspace / "unmounted")
    with pytest.raises(ZslbenchError, match="leads nowhere"):
        files_under(Path("pics"), {".png"})


def test_a_vision_language_model_makes_a_data_set_in_one_space(extracted, clip):
    paths = write_pictures("pics", ["A+", "A-", "B+", "cat"])
    Path("pics/cat/broken.png").write_text("no picture")
    data, said = extracted("--prompt a.{}")
    encoders = Encoders.named(clip, prompts=["a.{}"])
    assert list(data.class_names) == ["A+", "A-", "B+", "cat"]
    assert (data.same_space, data.logit_scale) == (True, encoders.logit_scale)
    np.testing.assert_allclose(data.features[:], encoders.features(paths), atol=1e-5)
    np.testing.assert_allclose(data.semantics, encoders.class_vectors(data.class_names), atol=1e-6)
    assert len(np.unique(data.semantics, axis=0)) == 4
    assert "Unreadable, left out: cat/broken.png" in said
    assert "Backbone precision: float32" in said


def test_split_folders_keep_their_split_without_its_leaks(extracted):
    write_pictures("pics", [f"{split}/{name}" for split in ("train", "val", "test") for name in ANIMALS[:3]])
    write_pictures("pics", ["test/dog"])
    Image.open("pics/test/ant/0.png").resize((128, 96)).save("pics/train/ant/leak.jpg", quality=90)
    data, said = extracted()
    assert [len(rows) for rows in (data.trainval, data.test_seen, data.test_unseen)] == [12, 6, 2]
    assert all(name.startswith(("train/", "val/")) for name in files_of(data, data.trainval))
    assert files_of(data, data.test_unseen) == ["test/dog/0.png", "test/dog/1.png"]
    assert "1 training images are copies of test images, and are left out" in said
    assert "train/ant/leak.jpg" not in files_of(data, data.trainval)


def test_copies_stay_on_one_side_and_are_counted(extracted):
    for path in write_pictures("pics", ANIMALS, 8):
        shutil.copy(path, path.with_suffix(".copy.png"))
        Image.open(path).resize((96, 72)).save(path.with_suffix(".jpg"), quality=90)
    shutil.copy("pics/dog/0.png", "pics/ant/stray.png")
    data, said = extracted("--unseen dog")
    train, test = (
        {name.split(".")[0] for name in files_of(data, rows)} for rows in (data.trainval, data.test_seen)
    )
    assert len(test) >= 3
    assert not train & test
    assert "ant/stray" not in train
    assert "65 images are copies" in said
    assert "ant/stray.png = dog/0" in said


def test_frames_that_all_resemble_each_other_are_not_copies():
    random = np.random.default_rng(0)
    frames = (100 * random.random(192) + random.normal(0, 0.1, (200, 192))).astype(np.float32)
    groups = find_copies(np.vstack([frames, frames[[7] * 30]]))
    assert len(set(groups)) == 200
    assert set(groups[200:]) == {groups[7]}


@pytest.mark.parametrize("spelling", ["{}.png", "{}", "./pics/{}.png", "C:\\data\\pics\\{}.PNG"])
def test_a_flat_folder_is_labelled_by_a_table(extracted, spelling):
    Path("pics").mkdir()
    for number in range(9):
        blotches(number).save(f"pics/img{number}.png")
    rows = [f"{spelling.format(f'img{number}')},{ANIMALS[number % 4]}" for number in (*range(7, -1, -1), 11)]
    Path("labels.csv").write_text("\n".join(["file,label", *rows]))
    data, said = extracted("--labels labels.csv")
    assert list(data.row_names) == [f"img{number}.png" for number in range(8)]
    assert [data.class_names[label] for label in data.labels] == ANIMALS * 2
    assert "Without a label, left out: img8.png" in said
    assert re.search(r"Listed but not found: \S*img11", said)


def test_a_table_may_give_numbers_and_a_split_but_no_ambiguous_file(extracted, cli, clip):
    write_pictures("pics", ["x", "y"], 2)
    Path("names.txt").write_text("ant\nbee\n")
    Path("labels.csv").write_text(
        "file,label,split\nx/0.png,1,train\nx/1.png,0,train\ny/0.png,1,test\ny/1.png,0,test"
    )
    data, _ = extracted("--labels labels.csv --class-names names.txt")
    assert [data.class_names[label] for label in data.labels] == ["bee", "ant", "bee", "ant"]
    assert files_of(data, data.test_seen) == ["y/0.png", "y/1.png"]
    for rows, cause in [("0.png,ant\n1.png,bee", "could be any of"), ("x/0.png,ant\nx/0,bee", "both")]:
        Path("labels.csv").write_text(f"file,label\n{rows}")
        assert cause in cli(f"data extract pics --labels labels.csv --backbone {clip}", code=1).stderr


def test_identifiers_are_embedded_by_their_names_or_else_warned_of(extracted, clip):
    synsets = [f"n0900000{number}" for number in range(4)]
    write_pictures("pics", synsets)
    texts = [f"{name}, small {name}" for name in ANIMALS]
    Path("mapping.txt").write_text(
        "".join(f"{key} {text}\n" for key, text in zip(synsets, texts, strict=True))
    )
    assert "are identifiers" in extracted()[1]

    data, said = extracted("--classes mapping.txt")
    assert "are identifiers" not in said
    assert list(data.class_names) == synsets
    np.testing.assert_allclose(data.semantics, Encoders.named(clip).class_vectors(synsets, texts), atol=1e-6)
    assert list(extracted("--class-names mapping.txt")[0].class_names) == texts


def test_an_interrupted_extraction_goes_on_where_it_stopped(cli, extracted, clip, monkeypatch):
    paths, encoded, encode = write_pictures("pics", ANIMALS[:2], 3), [], ImageModel.encode

    def interrupted(model, prepared):
        if len(prepared) == 2:
            raise KeyboardInterrupt
        encoded.append(len(prepared))
        return encode(model, prepared)

    monkeypatch.setattr(ImageModel, "encode", interrupted)
    cli(f"data extract pics --backbone {clip}", code=130)
    blotches(0).save(paths[0])
    data, _ = extracted()
    assert encoded == [4, 3]  # the two that were left, and the one that changed
    monkeypatch.setattr(ImageModel, "encode", encode)
    np.testing.assert_allclose(data.features[:], Encoders.named(clip).features(paths), atol=1e-5)


def test_a_retrained_backbone_does_not_reuse_saved_features(cli):
    paths = write_pictures("pics", ANIMALS)
    for seed in (0, 1):
        cli(f"data extract pics --replace --backbone {save_model('clip', 'clip', seed)}")
    np.testing.assert_allclose(
        Kept("pics").load().features[:], Encoders.named("clip").features(paths), atol=1e-5
    )


def test_names_are_checked_before_any_model_is_loaded(cli):
    write_pictures("pics", ["red circle", "blue stripes"], 1)
    Path("t.csv").write_text("class,a,b\nred circle,1,0\nblue strips,0,1\n")
    error = cli("data extract pics --classes t.csv --backbone ./nowhere", code=1).stderr
    assert "'blue stripes' (did you mean 'blue strips'?)" in error
    assert "zebra" in cli("data extract pics --unseen zebra --backbone ./nowhere", code=1).stderr
    assert "Cannot load the model" in cli("data extract pics --backbone ./nowhere", code=1).stderr


def test_a_folder_is_read_without_storing_anything(workspace, clip):
    paths = write_pictures("pics", ["train/ant", "test/ant"], 1)
    examples = read_folder(Path("pics"), Encoders.named(clip), (said := []).append)
    assert (examples.labels, examples.ids) == (["ant", "ant"], ["test/ant/0.png", "train/ant/0.png"])
    np.testing.assert_allclose(examples.features, Encoders.named(clip).features(paths[::-1]), atol=1e-5)
    assert said == ["Folders: level 1 (test, train) is the split; level 2 (ant) names the classes."]
    assert not (workspace / ".data").exists()


def test_the_documented_plugin_reads_sounds(workspace, cli, clip, monkeypatch):
    page = (Path(__file__).parents[1] / "docs" / "extracting.md").read_text()
    for name, code in re.findall(r"```python\n# (\w+\.py)\n(.*?)```", page, re.DOTALL):
        Path(name).write_text(textwrap.dedent(code))
    Path("lab-1.dist-info").mkdir()
    Path("lab-1.dist-info/METADATA").write_text("Name: lab\nVersion: 1\n")
    Path("lab-1.dist-info/entry_points.txt").write_text("[zslbench]\nlab = lab_entries\n")
    monkeypatch.syspath_prepend(workspace)
    for pitch, name in enumerate(ANIMALS, 1):
        Path("calls", name).mkdir(parents=True)
        for take in range(3):
            with wave.open(f"calls/{name}/{take}.wav", "wb") as sound:
                sound.setparams((1, 2, 8000, 0, "NONE", ""))
                sound.writeframes(
                    (3000 * (take + 1) * np.sin(np.arange(4000) * pitch / 2)).astype("<i2").tobytes()
                )
    Path("calls/ant/cut.wav").write_bytes(b"RIFF")

    assert "cut.wav" in cli(f"data extract calls --backbone spectrum --text-model {clip}").stderr
    data = Kept("calls").load()
    assert (data.features.shape, data.same_space) == ((12, 129), False)
    assert len(set(data.features[:].argmax(axis=1))) == 4
    np.testing.assert_array_equal(
        Encoders.recorded(data.about).features(["calls/ant/0.wav"]), data.features[:1]
    )
    monkeypatch.setattr("lab_sounds.Spectrum.digest", "2")
    with pytest.raises(ZslbenchError, match="has changed"):
        Encoders.recorded(data.about).features(["calls/ant/0.wav"])
