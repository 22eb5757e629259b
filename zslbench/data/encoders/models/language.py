"""Hugging Face models that turn texts into vectors."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from zslbench.data.encoders.models.hub import Pretrained, logit_scale_of, projected
from zslbench.encoder import Encoder
from zslbench.errors import ZslbenchError


def open_text_model(source: Pretrained, device: torch.device, mean_pooled: bool = False) -> Encoder:
    """Load a text model so that it is read as its makers meant.

    Args:
        source: The model's files.
        device: Where to compute.
        mean_pooled: Take the mean of the token vectors, whatever the model says. The class vectors of data
            sets that record no digest were made so.
    """
    if source.has_two_towers:
        return TextTower(source, device)
    with source.loading() as transformers:
        is_sentence_model = not mean_pooled and transformers.utils.cached_file(
            source.name,
            "modules.json",
            revision=source.options["revision"],
            _raise_exceptions_for_missing_entries=False,
        )
    return SentenceModel(source, device) if is_sentence_model else MeanOfTokens(source, device)


class _Transformer(Encoder):
    def __init__(self, source: Pretrained, device: torch.device) -> None:
        super().__init__(device)
        self._model, _ = source.load()
        with source.loading() as transformers:
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(source.name, **source.options)
        # Without a tokenizer's files, transformers makes one to which every word is unknown.
        if len(self._tokenizer) <= len(self._tokenizer.all_special_tokens):
            raise ZslbenchError(f"'{source.name}' has no tokenizer. Save one beside it by save_pretrained().")
        self._tokenizer.pad_token = self._tokenizer.pad_token or self._tokenizer.eos_token
        self.revision, self.digest = source.revision, source.digest()
        positions = getattr(self._model.config.get_text_config(), "max_position_embeddings", 512)
        self._length = min(self._tokenizer.model_max_length, positions)

    def _tokens(self, texts: Sequence[str], padding: str = "longest") -> Any:
        return self._tokenizer(
            list(texts), padding=padding, truncation=True, max_length=self._length, return_tensors="pt"
        ).to(self.device)


class TextTower(_Transformer):
    """The text half of a model such as CLIP or SigLIP."""

    prompt = "This is a photo of {}."  # that of transformers' zero-shot pipeline

    def __init__(self, source: Pretrained, device: torch.device) -> None:
        super().__init__(source, device)
        self.logit_scale = logit_scale_of(self._model)
        if self.logit_scale is None:
            raise ZslbenchError(f"'{source.name}' cannot embed a text on its own. Give another --text-model.")
        self._model.vision_model = None
        self._model.to(device)

    @torch.inference_mode()
    def encode_texts(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Project each text into the shared space."""
        # SigLIP reads its answer off the last position, and was trained with every text padded to full length.
        padding = "max_length" if "siglip" in self._model.config.model_type else "longest"
        return projected(self._model.get_text_features(**self._tokens(texts, padding))).cpu().numpy()


class MeanOfTokens(_Transformer):
    """A language model that names no pooling of its own."""

    def __init__(self, source: Pretrained, device: torch.device) -> None:
        super().__init__(source, device)
        if self._model.config.is_encoder_decoder:
            self._model = self._model.get_encoder()
        self._model.to(device)

    @torch.inference_mode()
    def encode_texts(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Average each text's token vectors."""
        tokens = self._tokens(texts)
        mask = tokens["attention_mask"][..., None]
        means: torch.Tensor = (self._model(**tokens).last_hidden_state * mask).sum(1) / mask.sum(1)
        return means.cpu().numpy()


class SentenceModel(Encoder):
    """A sentence-transformers model, with its own pooling, length, prefix and further layers."""

    def __init__(self, source: Pretrained, device: torch.device) -> None:
        super().__init__(device)
        with source.loading():
            from sentence_transformers import SentenceTransformer

            self._model = SentenceTransformer(
                source.name,
                device=str(device),
                revision=source.revision or None,
                model_kwargs={"use_safetensors": True, "dtype": torch.float32},
            )
        source.load(type(self._model.transformers_model))  # sentence-transformers ignores missing weights
        modules = json.loads((source.folder / "modules.json").read_bytes())
        layers = [module["path"] for module in modules if module["path"]]
        others = [f"{layer}/{file}" for layer in layers for file in ("config.json", "model.safetensors")]
        self.revision, self.digest = source.revision, source.digest(others)

    def encode_texts(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Embed each text as the model's configuration says."""
        return np.asarray(self._model.encode(list(texts), show_progress_bar=False), np.float32)
