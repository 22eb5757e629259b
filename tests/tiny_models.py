"""Small models with random weights, saved as the hub's are, and pictures to give them."""

import json
from pathlib import Path

import numpy as np
import torch
import transformers
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers, processors

WORDS = "this is a an photo drawing of ant bee cat dog eel fox small furry striped query . , + - A B AB"
VOCABULARY = {word: index for index, word in enumerate(["<pad>", "<unk>", "<s>", *WORDS.split(), "</s>"])}
LAYERS = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
VISION = LAYERS | {"image_size": 32, "patch_size": 8}
TEXT = LAYERS | {"vocab_size": len(VOCABULARY), "max_position_embeddings": 64, "pad_token_id": 0}
ENDS = {"bos_token_id": 2, "eos_token_id": len(VOCABULARY) - 1}
CONFIGS = {
    "resnet": {"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [2, 2]},
    "vit": VISION,
    "vit_mae": VISION,
    "bert": TEXT,
    "clip": {"text_config": TEXT | ENDS, "vision_config": VISION, "projection_dim": 12},
    "siglip": {"text_config": TEXT | ENDS, "vision_config": VISION},
}


def save_model(folder, kind, seed=0, **changes):
    """Save a model of one of the kinds in CONFIGS, with its processor or tokenizer, and return its path."""
    torch.manual_seed(seed)
    model = transformers.AutoModel.from_config(
        transformers.AutoConfig.for_model(kind, **CONFIGS[kind] | changes)
    )
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):  # so that folding them has something to get wrong
            layer.running_mean.normal_(0, 0.1)
            layer.running_var.uniform_(0.5, 2)
    if kind == "siglip":
        model.logit_scale.data.fill_(3)
    model.save_pretrained(folder)
    if kind != "bert":
        processor = {"image_processor_type": "ViTImageProcessor", "size": {"height": 32, "width": 32}}
        Path(folder, "preprocessor_config.json").write_text(json.dumps(processor))
    if kind in ("bert", "clip", "siglip"):
        words = Tokenizer(models.WordLevel(VOCABULARY, "<unk>"))
        words.pre_tokenizer = pre_tokenizers.Whitespace()
        words.post_processor = processors.TemplateProcessing(
            "<s> $A </s>", special_tokens=[(token, VOCABULARY[token]) for token in ("<s>", "</s>")]
        )
        transformers.PreTrainedTokenizerFast(
            tokenizer_object=words,
            pad_token="<pad>",
            unk_token="<unk>",
            model_input_names=["input_ids", "attention_mask"],
        ).save_pretrained(folder)
    return str(folder)


def blotches(seed, size=(64, 48)):
    """A smooth picture that differs from seed to seed."""
    colours = np.random.default_rng(seed).integers(0, 256, (4, 4, 3), np.uint8)
    return Image.fromarray(colours).resize(size, Image.Resampling.BICUBIC)


def write_pictures(folder, subfolders, count=2):
    """Write `count` pictures, all different, in each subfolder, and return their paths."""
    paths = [Path(folder, subfolder, f"{number}.png") for subfolder in subfolders for number in range(count)]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        blotches(list(str(path).encode())).save(path)
    return paths
