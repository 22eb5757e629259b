"""Images and text through real models, which are downloaded on first use."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw

import zslbench
from zslbench.data.home import Kept

COLOURS, FORMS = ("red", "green", "blue", "yellow"), ("circle", "triangle", "stripes")
SMALL_TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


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
    page = (Path(__file__).parents[1] / "docs" / "your-images.md").read_text()
    commands = re.findall(r"^zslbench (.*)", page, re.MULTILINE)
    assert len(commands) <= 5
    *_, board, predicted = (cli(shlex.join(shlex.split(command))).stdout for command in commands)
    assert "gzsl v1 on shapes" in board
    assert zslbench.leaderboard(protocol="zsl")["top1"][0] > 70
    assert "yellow stripes" in ", ".join(predicted.split(", ")[:3])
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
