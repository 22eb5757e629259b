"""A Hugging Face or timm model that turns images into features."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from zslbench.data.encoders.folders import IMAGE_SUFFIXES
from zslbench.data.encoders.models.acceleration import accelerate, batch_size, fastest_precision
from zslbench.data.encoders.models.hub import Pretrained, logit_scale_of, projected
from zslbench.encoder import Encoder
from zslbench.errors import ZslbenchError

Inputs = Mapping[str, torch.Tensor]

_LEAST_COSINE = 0.99  # of bfloat16's features to float32's, on a test card
_THUMBNAIL = 8  # pixels across
_OVERSAMPLING = 3  # a large JPEG is decoded at no fewer than this many pixels across for each of the model's


class ImageModel(Encoder):
    """Gives a vision-language model's projected features at length 1, and any other's pooled ones.

    Args:
        source: The model's files.
        device: Where to compute.
        precision: "float32", "bfloat16", or "auto" for the faster of them, if it keeps the features.
        predates_digests: Read images as the data sets that record no digest did: without a vision-language
            model's projection, at full size, and with 65535 for white in any image of more than 8 bits.
    """

    suffixes = IMAGE_SUFFIXES

    def __init__(
        self,
        source: Pretrained,
        device: torch.device,
        precision: str = "auto",
        predates_digests: bool = False,
    ) -> None:
        super().__init__(device)
        self._predates_digests = predates_digests
        self._load(source)
        with source.loading() as transformers:
            from zslbench.data.encoders.models import pixels  # Pillow is part of the extra

            self._processor = transformers.AutoImageProcessor.from_pretrained(source.name, **source.options)
            card = dict(self._processor(pixels.test_card(), return_tensors="pt"))
        side = max(card["pixel_values"].shape[-2:])
        resizes = getattr(self._processor, "do_resize", False) and card["pixel_values"].ndim == 4
        enough = _OVERSAMPLING * side if resizes and not predates_digests else None
        self._reader = pixels.Reader(enough, full_16_bits=predates_digests)
        self.revision, self.digest = source.revision, source.digest(["preprocessor_config.json"])
        self.runs_in_parallel = device.type == "cpu"

        if precision != "auto":
            self._convert(precision)
        elif fastest_precision(self._model, device) == "float32":
            self._convert("float32")
        elif not self._survives_bfloat16(card):
            self._load(source)
            self._convert("float32")
        self.batch_size = batch_size(device, side)

    def prepare(self, item: Any) -> Inputs:
        """Decode, resize and normalise one image, as a batch of one."""
        return dict(self._processor(self._reader.read(item), return_tensors="pt"))

    def encode(self, prepared: Sequence[Inputs]) -> NDArray[np.float32]:
        """Run the model on each group of images of one size. Most processors give only one."""
        groups = defaultdict(list)
        for position, inputs in enumerate(prepared):
            groups[inputs["pixel_values"].shape].append(position)
        rows: dict[int, NDArray[np.float32]] = {}
        for positions in groups.values():
            batch = {key: torch.cat([prepared[at][key] for at in positions]) for key in prepared[0]}
            rows.update(zip(positions, self._features(batch).float().cpu().numpy(), strict=True))
        return np.stack([rows[position] for position in range(len(prepared))])

    def sketch(self, prepared: Inputs) -> NDArray[np.float32] | None:
        """Shrink what the model sees to a thumbnail, which resizing and compression leave nearly as it is."""
        pixels = prepared["pixel_values"]
        if pixels.ndim != 4:
            return None
        return torch.nn.functional.adaptive_avg_pool2d(pixels, _THUMBNAIL).flatten().numpy()

    def _load(self, source: Pretrained) -> None:
        """Keep the part of the model that reads images, in float32."""
        model, missing = source.load()
        self._has_pooler = not any("pooler" in key for key in missing)  # a classifier's checkpoint has none
        self.logit_scale = None if self._predates_digests else logit_scale_of(model)
        if self.logit_scale is None:
            model = getattr(model, "vision_model", model)
        else:
            model.text_model = None
        self._is_masked_autoencoder = model.config.model_type == "vit_mae"
        if self._is_masked_autoencoder:
            if self._predates_digests:
                raise ZslbenchError(
                    f"These features were made while '{source.name}' hid random parts of each image. "
                    "Run `zslbench data extract` again, with --replace."
                )
            model.config.mask_ratio = 0.0
        self._model, self.precision = model.to(self.device), "float32"

    def _convert(self, precision: str) -> None:
        accelerate(self._model, self.device, precision)
        self.precision = precision

    def _survives_bfloat16(self, card: Inputs) -> bool:
        """Convert the model, and tell whether its features of the test card stay as they were."""
        exact = self._features(card)
        try:
            self._convert("bfloat16")
            rough = self._features(card).float()
        except RuntimeError:  # a layer has no such kernel, or keeps a float32 tensor of its own
            return False
        return bool(torch.cosine_similarity(exact, rough).item() >= _LEAST_COSINE)

    @torch.inference_mode()
    def _features(self, batch: Inputs) -> torch.Tensor:
        batch = {key: values.to(self.device) for key, values in batch.items()}
        pixels = batch["pixel_values"].to(getattr(torch, self.precision))
        if pixels.ndim == 4:
            pixels = pixels.contiguous(memory_format=torch.channels_last)
        if self.logit_scale is not None:
            return projected(self._model.get_image_features(**batch | {"pixel_values": pixels}))
        if self._is_masked_autoencoder:  # even with nothing masked, it shuffles the patches by this noise
            patches = self._model.embeddings.patch_embeddings.num_patches
            noise = torch.arange(float(patches), device=self.device).expand(len(pixels), -1)
            output = self._model(pixel_values=pixels, noise=noise)
        else:
            output = self._model(pixel_values=pixels)
        pooled: torch.Tensor | None = getattr(output, "pooler_output", None)
        if pooled is not None and self._has_pooler:
            return pooled.flatten(1)
        last: torch.Tensor = output.last_hidden_state
        return last[:, 0] if last.ndim == 3 else last.mean((2, 3))
