"""Any image, as the upright RGB picture of 8 bits that a model expects."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

# The values that stand for white: in a mask or a float image, and at a camera's 8 to 16 bits.
_WHITES = (1, 255, 1023, 4095, 16383, 65535)
_OVERSHOOT = 0.1  # the share by which resampling may push a float image past black or white
_DIMMEST = 1 / 8  # of white; an image whose brightest value is lower is on some other scale


@dataclass(frozen=True)
class Reader:
    """Reads images, turns them as their EXIF tags say, and lays transparent ones on white."""

    enough: int | None = (
        None  # pixels on the shorter side; a larger JPEG may be decoded at a fraction of its size
    )
    full_16_bits: bool = False  # whether 65535 is white in an image that uses over 8 bits, however few more

    def read(self, item: Any) -> Image.Image:
        """Read one image.

        Args:
            item: A path, the bytes of a file, a PIL image, or an array of (height, width) or
                (height, width, channels). It is not changed.

        Raises:
            Exception: If it is no image. Each of Pillow's decoders fails in its own way.
        """
        if isinstance(item, Image.Image):
            return self._upright_rgb(item)
        if not isinstance(item, Path | str | bytes | bytearray | memoryview):
            return self._upright_rgb(self._from_array(np.asarray(item)))
        try:
            with Image.open(item if isinstance(item, Path | str) else io.BytesIO(item)) as opened:
                if self.enough:
                    opened.draft(None, (self.enough, self.enough))
                return self._upright_rgb(opened)
        except UnidentifiedImageError:
            raise ValueError("not an image that can be read") from None

    def _upright_rgb(self, image: Image.Image) -> Image.Image:
        image = ImageOps.exif_transpose(image)
        if image.mode.startswith(("I", "F")):  # convert() would clip these, and not scale them
            image = self._from_array(np.asarray(image))
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        return image if image.mode == "RGB" else image.convert("RGB")

    def _from_array(self, values: NDArray[Any]) -> Image.Image:
        if values.ndim == 3 and values.shape[2] == 1:
            values = values[:, :, 0]
        if not (values.ndim == 2 or (values.ndim == 3 and values.shape[2] <= 4)) or not values.size:
            raise ValueError(f"its shape is {values.shape}, not (height, width) or (height, width, channels)")
        if values.dtype == np.uint8:
            return Image.fromarray(values)
        if self.full_16_bits and values.dtype.kind in "iu" and values.max() > 255:
            return Image.fromarray((values >> 8).clip(0, 255).astype(np.uint8))
        return Image.fromarray(_in_8_bits(values))


def _in_8_bits(values: NDArray[Any]) -> NDArray[np.uint8]:
    """Scale from the least usual range that holds the values, or else from their own least to greatest."""
    overshoot = _OVERSHOOT if values.dtype.kind == "f" else 0
    values = values.astype(np.float64)
    finite = values[np.isfinite(values)]
    if not finite.size:
        raise ValueError("it holds no finite value")
    black, white = float(finite.min()), float(finite.max())
    usual = next((level for level in _WHITES if white <= level * (1 + overshoot)), None)
    if usual and black >= -overshoot * white and white >= _DIMMEST * usual:
        black, white = 0, usual
    scaled = (np.nan_to_num(values, nan=black, posinf=white, neginf=black) - black) / ((white - black) or 1)
    return np.asarray((scaled * 255).round().clip(0, 255), np.uint8)


def test_card() -> Image.Image:
    """Draw a picture with edges, gradients and fine detail, to try a model on."""
    detail = Image.effect_mandelbrot((256, 256), (-2.0, -1.3, 0.6, 1.3), 40)
    return Image.merge("RGB", (detail, Image.linear_gradient("L"), Image.radial_gradient("L")))
