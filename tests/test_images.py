"""Images and text through real models, which are downloaded on first use, and through small made-up ones."""

import io
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from click.testing import CliRunner
from PIL import Image, ImageDraw

import zslbench
from tiny_models import blotches, save_model, write_pictures
from zslbench.cli import main
from zslbench.data.home import Kept

COLOURS, FORMS = ("red", "green", "blue", "yellow"), ("circle", "triangle", "stripes")
SMALL_TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


PAGE = (Path(__file__).parents[1] / "docs" / "your-images.md").read_text()


def picture(colour, form, seed=0):
    x, y, size = np.random.default_rng(seed).integers((5, 5, 50), (30, 20, 65)).tolist()
    image = Image.new("RGB", (112, 96), "white")
    draw = ImageDraw.Draw(image)
    if form == "circle":
        draw.ellipse((x, y, x + size, y + size), colour)
    elif form == "triangle":
        draw.polygon([(x, y + size), (x + size, y + size), (x + size // 2, y)], colour)
    else:
        for top in range(y, y + size, 12):
            draw.rectangle((x, top, x + size, top + 5), colour)
    return image


def write_images(folder, classes, count):
    for colour, form in classes:
        (own := folder / f"{colour} {form}").mkdir(parents=True)
        for seed in range(count):
            picture(colour, form, seed).save(own / f"{seed}.jpg")


def test_the_walk_through(workspace, cli):
    *classes, new = [(colour, form) for colour in COLOURS for form in FORMS]
    write_images(workspace / "shapes", classes, 5)
    picture(*new, seed=9).save("photo.jpg")
    rows = {" ".join(own): [int(part in own) for part in COLOURS + FORMS] for own in [*classes, new]}
    table = pd.DataFrame(rows, index=COLOURS + FORMS).T.rename_axis("class")
    table[:-1].to_excel("attributes.xlsx")
    table[-1:].to_csv("more.csv")
    commands = re.findall(r"^zslbench (.*)", PAGE.partition("## Attributes")[2], re.MULTILINE)
    *_, board, predicted = (cli(shlex.join(shlex.split(command))).stdout for command in commands)
    assert "gzsl v1 on shapes" in board
    assert zslbench.leaderboard(protocol="zsl")["top1"][0] > 70
    assert "yellow stripes" in "".join(predicted.split("), ")[:3])
    about = Kept("shapes").load().about
    assert about["backbone"] == "microsoft/resnet-50"
    assert re.fullmatch("[0-9a-f]{40}", about["backbone revision"])


def test_names_alone_unreadable_images_and_a_class_added_by_text(workspace, cli):
    write_images(workspace / "shapes", [(colour, "circle") for colour in COLOURS], 2)
    (workspace / "shapes" / "red circle" / "broken.jpg").write_bytes(b"not a picture")
    (workspace / "shapes" / "red circle" / "._0.jpg").write_bytes(b"Finder's notes")
    result = cli(f"data extract shapes --text-model {SMALL_TEXT_MODEL}")
    assert re.findall(r"Skipped .*/(\S+):", result.stderr) == ["broken.jpg"]
    data = Kept("shapes").load()
    assert (data.features.shape, data.semantics.shape) == ((8, 2048), (4, 384))
    cli("run --method rrzsl --protocol zsl --dataset shapes --save-model m.h5")
    added = {"twin": data.class_names[0], "other": "a large grey elephant"}
    scores = zslbench.predict("m.h5", "shapes/blue circle/0.jpg", top=6, add_classes=added).set_index(
        "label"
    )["score"]
    assert scores["twin"] == pytest.approx(scores[data.class_names[0]], abs=0.01)
    assert scores["other"] != pytest.approx(scores["twin"], abs=0.01)


def test_the_walk_through_from_names_to_examples(workspace, monkeypatch):
    monkeypatch.setattr(
        "zslbench.data.encoders.pair.SHARED_SPACE_MODEL", save_model(workspace / "tiny", "siglip")
    )
    write_images(workspace / "shapes", [("red", "circle"), ("blue", "triangle"), ("blue", "circle")], 4)
    picture("yellow", "stripes").save("photo.jpg")
    text = PAGE.partition("## Attributes")[0]
    commands = re.findall(r"^zslbench (.*)", text, re.MULTILINE)
    named, predicted, taught, shown, again = (
        CliRunner().invoke(main, shlex.split(command), catch_exceptions=False).stdout
        for command in [*commands, commands[2]]
    )
    assert named.startswith("3 new class(es) without examples: red circle, blue triangle, green stripes.")
    assert predicted.count("%, score") == 3
    assert taught.startswith(
        "Learned 12 example(s).\n1 new class(es): blue circle (4).\n2 class(es) with more"
    )
    assert f"backbone: {workspace / 'tiny'}" in shown
    assert again.startswith("Left out 12 example(s)")
    exec(re.search(r"```python(.*?)```", text, re.DOTALL)[1], {})
    assert zslbench.Model.load("shapes.h5").classes["yellow stripes"] == 1


@pytest.mark.parametrize("kind", ["clip", "siglip"])
def test_names_alone_give_transformers_own_probabilities_for_every_form_of_an_image(workspace, kind):
    folder, names, image = save_model(workspace / "tiny", kind), ["ant", "cat", "dog"], blotches(0)
    image.save("photo.png")
    model = zslbench.Model.new(backbone=folder)
    model.learn(classes=names)
    model.save("m.h5")

    texts = [f"This is a photo of {name}." for name in names]
    tokens = transformers.AutoTokenizer.from_pretrained(folder)(
        texts, padding="max_length", max_length=64, return_tensors="pt"
    )
    pixels = transformers.AutoImageProcessor.from_pretrained(folder)(image, return_tensors="pt")
    with torch.no_grad():
        logits = transformers.AutoModel.from_pretrained(folder)(**tokens, **pixels).logits_per_image

    content, array, stream = Path("photo.png").read_bytes(), np.array(image), torch.get_rng_state()
    forms = ["photo.png", content, io.BytesIO(content), image, array, torch.tensor(array).permute(2, 0, 1)]
    found = (
        zslbench.Model.load("m.h5").predict(forms).pivot(index="input", columns="label", values="probability")
    )
    np.testing.assert_allclose(found[names], logits.softmax(1).expand(6, 3), atol=1e-3)
    assert torch.equal(torch.get_rng_state(), stream)


def test_a_backbone_that_has_changed_or_is_another_is_refused(workspace, cli):
    save_model(workspace / "tiny", "resnet")
    save_model(workspace / "other", "resnet", seed=1)
    write_pictures("photos", ["ant", "bee"])
    Path("photos/ant/broken.png").write_bytes(b"no picture")
    Path("classes.csv").write_text("class,wings,legs\nant,0,0.6\nbee,1,0.6\nfly,0.9,0.5\n")
    line = "learn m.h5 --dataset photos --classes classes.csv --method nearest-mean --backbone"
    assert "Left out 1 file(s)" in cli(f"{line} tiny").stdout
    assert "another encoder" in cli(f"{line} other", code=1).stderr
    cli("learn r.h5 photos --classes classes.csv --method rrzsl --backbone tiny")
    assert len(cli("predict r.h5 photos --top 1 --json", code=1).data) == 4
    save_model(workspace / "tiny", "resnet", seed=2)
    assert "has changed" in cli("predict r.h5 photos/bee", code=1).stderr
