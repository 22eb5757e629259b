"""The encoders, on small models with random weights, against transformers and sentence-transformers."""

import io
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from safetensors.torch import load_file, save_file

from tiny_models import CONFIGS, blotches, save_model, write_pictures
from zslbench import ZslbenchError
from zslbench.data.encoders.models import fusion, vision
from zslbench.data.encoders.models.pixels import Reader
from zslbench.data.encoders.pair import Encoders, encoder_difference

PICTURES = [blotches(seed) for seed in range(6)]
NAMES = ["ant", "striped cat", "small furry dog"]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    return {kind: save_model(folder / kind, kind) for kind in CONFIGS}


def plain_output(name, tower=None, **changes):
    model = transformers.AutoModel.from_pretrained(name, **changes).eval()
    inputs = transformers.AutoImageProcessor.from_pretrained(name)(PICTURES, return_tensors="pt")
    with torch.no_grad():
        return (getattr(model, tower) if tower else model)(**inputs)


def mean_of_tokens(name, texts):
    tokens = transformers.AutoTokenizer.from_pretrained(name)(texts, padding=True, return_tensors="pt")
    with torch.no_grad():
        states = transformers.AutoModel.from_pretrained(name).eval()(**tokens).last_hidden_state
    return torch.nn.functional.normalize((states * tokens["attention_mask"][..., None]).sum(1))


@pytest.mark.parametrize("kind", ["clip", "siglip"])
def test_a_vision_language_model_gives_the_zero_shot_pipelines_scores(tiny, kind):
    encoders = Encoders.named(tiny[kind])
    logits = encoders.logit_scale * encoders.features(PICTURES) @ encoders.class_vectors(NAMES).T
    pipeline = transformers.pipeline("zero-shot-image-classification", tiny[kind], device="cpu")
    answers = pipeline(PICTURES, candidate_labels=NAMES)
    expected = [
        [next(a["score"] for a in answer if a["label"] == name) for name in NAMES] for answer in answers
    ]
    logits = torch.tensor(logits)
    assert encoders.same_space
    np.testing.assert_allclose(logits.softmax(1) if kind == "clip" else logits.sigmoid(), expected, atol=1e-4)


def test_prompts_and_descriptions_are_averaged_and_recorded(tiny):
    plain = Encoders.named(tiny["clip"])
    texts = ["a photo of striped cat", "a drawing of striped cat"]
    mean = plain.class_vectors(["x", "y"], texts).sum(axis=0)
    mean /= np.linalg.norm(mean)
    np.testing.assert_allclose(plain.class_vectors(["x"], [texts])[0], mean, atol=1e-6)
    prompted = Encoders.named(tiny["clip"], prompts=["a photo of {}", "a drawing of {}"])
    again = Encoders.recorded(prompted.text_about)
    np.testing.assert_allclose(again.class_vectors(["007.striped_cat"])[0], mean, atol=1e-6)
    assert "prompts" in encoder_difference(plain.text_about, prompted.text_about)
    with pytest.raises(ZslbenchError, match="where the class goes"):
        Encoders.named(tiny["clip"], prompts=["a photo"])


def test_only_one_model_in_both_roles_shares_a_space(tiny):
    assert Encoders.named(text_model=tiny["clip"]).same_space
    assert not Encoders.named(tiny["clip"], tiny["bert"]).same_space
    assert not Encoders.named(tiny["vit"], tiny["clip"]).same_space
    assert not Encoders.named(tiny["clip"], attributes=True).same_space


@pytest.mark.parametrize("layer_type", ["basic", "bottleneck"])
def test_a_fused_resnet_gives_the_plain_ones_features(layer_type):
    name = save_model("resnet", "resnet", layer_type=layer_type)
    expected = plain_output(name).pooler_output.flatten(1)
    np.testing.assert_allclose(Encoders.named(name).features(PICTURES), expected, atol=1e-5)


@pytest.mark.parametrize("packed", [False, True])
def test_a_fused_transformer_gives_the_plain_ones_features(tiny, monkeypatch, packed):
    monkeypatch.setattr(fusion, "_beats_mkl", lambda dtype: packed)
    expected = torch.nn.functional.normalize(plain_output(tiny["siglip"], "vision_model").pooler_output)
    np.testing.assert_allclose(Encoders.named(tiny["siglip"]).features(PICTURES), expected, atol=1e-5)


@pytest.mark.parametrize("kind", ["resnet", "siglip"])
def test_bfloat16_is_recorded_and_given_up_if_it_changes_the_features(tiny, monkeypatch, kind):
    exact = Encoders.named(tiny[kind], precision="float32").features(PICTURES)
    monkeypatch.setattr(vision, "fastest_precision", lambda model, device: "bfloat16")
    encoders = Encoders.named(tiny[kind])
    rough = encoders.features(PICTURES)
    assert encoders.backbone_about["backbone precision"] == "bfloat16"
    assert 0 < np.linalg.norm(rough - exact) < 0.03 * np.linalg.norm(exact)

    monkeypatch.setattr(vision, "_LEAST_COSINE", 1.1)
    encoders = Encoders.named(tiny[kind])
    np.testing.assert_array_equal(encoders.features(PICTURES), exact)
    assert encoders.backbone_about["backbone precision"] == "float32"


def test_a_masked_autoencoder_sees_the_whole_image(tiny):
    encoders = Encoders.named(tiny["vit_mae"])
    features = encoders.features(PICTURES)
    np.testing.assert_array_equal(encoders.features(PICTURES), features)
    expected = plain_output(tiny["vit_mae"], mask_ratio=0.0).last_hidden_state[:, 0]
    np.testing.assert_allclose(features, expected, atol=1e-5)


def test_a_classifiers_untrained_pooler_is_not_used(tiny):
    transformers.ViTForImageClassification.from_pretrained(tiny["vit"]).save_pretrained("classifier")
    shutil.copy(Path(tiny["vit"], "preprocessor_config.json"), "classifier")
    expected = plain_output(tiny["vit"]).last_hidden_state[:, 0]
    np.testing.assert_allclose(Encoders.named("classifier").features(PICTURES), expected, atol=1e-5)


def save_sentence_model(bert):
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(bert, prompts={"query": "query "}, default_prompt_name="query", device="cpu")
    model[1] = type(model[1])(16, pooling_mode="cls")
    model.max_seq_length = 5
    model.save("sentence", create_model_card=False)
    return model


def test_a_sentence_model_keeps_its_pooling_length_and_prefix(tiny):
    expected = save_sentence_model(tiny["bert"]).encode(NAMES, normalize_embeddings=True)
    np.testing.assert_allclose(Encoders.for_texts("sentence").class_vectors(NAMES), expected, atol=1e-6)
    assert not np.allclose(expected, mean_of_tokens(tiny["bert"], NAMES), atol=0.01)


@pytest.mark.parametrize("kind", ["resnet", "clip", "bert", "sentence"])
def test_weights_that_do_not_load_are_refused(tiny, kind):
    if kind == "sentence":
        save_sentence_model(tiny["bert"])
    else:
        shutil.copytree(tiny[kind], kind)
    file = f"{kind}/model.safetensors"
    save_file(
        {f"module.{key}": value.clone() for key, value in load_file(file).items()}, "new", {"format": "pt"}
    )
    shutil.move("new", file)
    encoders = Encoders.named(kind, kind)
    with pytest.raises(ZslbenchError, match=r"weights of .* are missing.*'module\."):
        getattr(encoders, "backbone" if kind in ("resnet", "clip") else "text_model")


def test_a_text_model_without_its_tokenizer_is_refused(tiny):
    shutil.copytree(tiny["bert"], "bert", ignore=shutil.ignore_patterns("tokenizer*"))
    with pytest.raises(ZslbenchError, match="tokenizer"):
        Encoders.for_texts("bert").class_vectors(NAMES)


def test_changed_weights_are_refused_and_a_copy_is_the_same_encoder(tiny):
    first, copy = Encoders.named(save_model("clip", "clip")), Encoders.named(tiny["clip"])
    about = first.backbone_about | first.text_about
    assert not encoder_difference(about, copy.backbone_about | copy.text_about)
    np.testing.assert_array_equal(Encoders.recorded(about).features(PICTURES), first.features(PICTURES))

    later = Encoders.named(save_model("clip", "clip", seed=1))
    assert "other weights" in encoder_difference(about, later.backbone_about)
    with pytest.raises(ZslbenchError, match=r"backbone .* has changed"):
        Encoders.recorded(about).features(PICTURES)
    with pytest.raises(ZslbenchError, match=r"text model .* has changed"):
        Encoders.recorded(about).class_vectors(NAMES)


def test_a_record_without_digests_gets_what_the_first_release_made(tiny):
    save_sentence_model(tiny["bert"])
    about = {"backbone": tiny["clip"], "backbone revision": "", "text model": str(Path("sentence").resolve())}
    encoders = Encoders.recorded(about)
    unprojected = plain_output(tiny["clip"], "vision_model").pooler_output
    np.testing.assert_allclose(encoders.features(PICTURES), unprojected, atol=1e-5)
    expected = mean_of_tokens(tiny["bert"], ["striped cat", "a"])
    np.testing.assert_allclose(encoders.class_vectors(["Striped-Cat", "A+"]), expected, atol=1e-6)
    dim = np.asarray(PICTURES[0].convert("L")) // 8
    np.testing.assert_array_equal(*encoders.features([dim, dim.astype(np.uint16) << 8]))
    assert not encoders.same_space
    assert not encoder_difference(about, encoders.backbone_about | encoders.text_about)
    assert "earlier release" in encoder_difference(about, Encoders.named(tiny["clip"]).backbone_about)


def test_identifiers_and_names_that_read_alike_are_warned_of(tiny):
    said = []
    encoders = Encoders.for_texts(tiny["bert"], warn=said.append)
    encoders.class_vectors(["A+", "A-", "n01440764"], ["", "", "eel"])
    assert not said
    encoders.class_vectors(["n01440764", "n01443537"])
    assert "identifiers" in said[0]
    assert "n01440764 = n01443537" in said[1]


def test_every_form_of_an_image_gives_the_same_features(tiny):
    picture, encoders = PICTURES[0], Encoders.named(tiny["vit"])
    picture.save("a.png")
    pixels, exif = np.asarray(picture), Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    picture.rotate(90, expand=True).save("tagged.png", exif=exif)
    forms = [
        "a.png",
        Path("tagged.png"),
        Path("a.png").read_bytes(),
        picture,
        pixels,
        pixels / 255,
        pixels * 1.0,
    ]
    features = encoders.features(forms)
    np.testing.assert_allclose(features, features[[0] * len(forms)], atol=1e-5)
    for bad, cause in [(b"text", "not an image"), ("absent.png", "No such file"), (pixels.T, "its shape")]:
        with pytest.raises(ZslbenchError, match=cause):
            encoders.features([picture, bad])


def test_transparency_becomes_white():
    grey = np.asarray(PICTURES[0].convert("L"))
    np.testing.assert_array_equal(
        Reader().read(np.dstack([0 * grey] * 3 + [255 - grey])), np.dstack([grey] * 3)
    )


@given(st.sampled_from(["uint16", "int32", "float32"]), st.floats(-6, 9), st.booleans())
def test_no_range_of_values_is_read_as_black(dtype, exponent, signed):
    grey = np.asarray(PICTURES[0].convert("L")) / 255
    white = 10**exponent if dtype == "float32" else np.clip(10**exponent, 64, np.iinfo(dtype).max)
    values = ((grey - 0.5 * (signed and dtype != "uint16")) * white).astype(dtype)
    Image.fromarray(values).save(file := io.BytesIO(), "TIFF")
    read = np.asarray(Reader().read(file.getvalue()))[..., 0]
    assert read.max() >= 31
    assert np.corrcoef(read.ravel(), grey.ravel())[0, 1] > 0.99


@pytest.mark.parametrize(
    ("dtype", "white"),
    [("float32", 1), ("float32", 255), ("uint16", 255), ("uint16", 4095), ("uint16", 65535)],
)
def test_a_usual_range_gives_the_8_bit_picture(dtype, white):
    grey = np.asarray(PICTURES[0].convert("L"))
    Image.fromarray((grey * (white / 255)).astype(dtype)).save("deep.tif")
    np.testing.assert_array_equal(np.asarray(Reader().read("deep.tif"))[..., 0], grey)


def test_workers_keep_the_order_and_leave_torchs_threads_as_they_were(tiny):
    paths, encoders, before = (
        write_pictures("a", ["."], 21),
        Encoders.named(tiny["vit"]),
        torch.get_num_threads(),
    )
    paths[5].write_text("no picture")
    torch.set_num_threads(3)
    try:
        batches = list(encoders.batches(paths, (said := []).append))
        later = threading.Thread(target=lambda: said.append(torch.get_num_threads()))
        later.start()
        later.join()
    finally:
        torch.set_num_threads(before)
    assert said == [f"Skipped {paths.pop(5)}: not an image that can be read.", 3]
    assert [path for read, _ in batches for path in read] == paths
    fresh = Encoders.named(tiny["vit"])
    with ThreadPoolExecutor(4) as pool:
        singly = np.concatenate(list(pool.map(lambda path: fresh.features([path]), paths)))
    np.testing.assert_allclose(np.concatenate([features for _, features in batches]), singly, atol=1e-5)
