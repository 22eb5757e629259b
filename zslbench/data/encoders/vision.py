"""A Hugging Face or timm model that turns images into features."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from zslbench.data.encoders.acceleration import accelerate, batch_size, choose_precision
from zslbench.data.encoders.folders import IMAGE_SUFFIXES
from zslbench.data.encoders.hub import Pretrained, projected
from zslbench.encoder import Encoder
from zslbench.errors import ZslbenchError

Inputs = Mapping[str, torch.Tensor]


class ImageModel(Encoder):
    """Gives a vision-language model's projected features at length 1, and any other's pooled ones.

    Args:
        source: The model's files.
        device: Where to compute.
        precision: "float32", "bfloat16", or "auto" for the faster of them on this device.
        unprojected: Read images as the data sets that record no digest did: without a vision-language
            model's projection, and with 65535 for white in any image of more than 8 bits.
    """

    suffixes = IMAGE_SUFFIXES

    def __init__(
        self, source: Pretrained, device: torch.device, precision: str = "auto", unprojected: bool = False
    ) -> None:
        super().__init__(device)
        model, missing = source.load()
        with source.loading() as transformers:
            from zslbench.data.encoders.pixels import as_rgb  # Pillow is part of the extra

            self._processor = transformers.AutoImageProcessor.from_pretrained(source.name, **source.options)
        self._as_rgb, self._unprojected = as_rgb, unprojected
        self.revision, self.digest = source.revision, source.digest(["preprocessor_config.json"])
        self._has_pooler = not any("pooler" in key for key in missing)  # a classifier's checkpoint has none

        if hasattr(model, "get_text_features") and hasattr(model, "logit_scale") and not unprojected:
            self.logit_scale = float(model.logit_scale.exp())
            model.text_model = None
        else:
            model = getattr(model, "vision_model", model)
        self._is_masked_autoencoder = model.config.model_type == "vit_mae"
        if self._is_masked_autoencoder:
            if unprojected:
                raise ZslbenchError(
                    f"These features were made while '{source.name}' hid random parts of each image. "
                    "Run `zslbench data extract` again, with --replace."
                )
            model.config.mask_ratio = 0.0
        self.precision = choose_precision(precision, model, device)
        self.batch_size = batch_size(device)
        self._model = accelerate(model, device, self.precision)

    def prepare(self, item: Any) -> Inputs:
        """Decode, resize and normalise one image, as a batch of one."""
        image = self._as_rgb(item, full_16_bits=self._unprojected)
        return dict(self._processor(image, return_tensors="pt"))

    @torch.inference_mode()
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
