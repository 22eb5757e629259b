"""Any image, as the upright RGB picture of 8 bits that a model expects."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

# The values that stand for white: in a mask or a float image, and at a camera's 8 to 16 bits.
_WHITES = (1, 255, 1023, 4095, 16383, 65535)
_OVERSHOOT = 0.1  # the share by which resampling may push a float image past black or white


def as_rgb(item: Any, full_16_bits: bool = False) -> Image.Image:
    """Read an image, turn it as its EXIF tag says, and lay it on white if it is transparent.

    Args:
        item: A path, the bytes of a file, a PIL image, or an array of (height, width) or
            (height, width, channels). It is not changed.
        full_16_bits: Take 65535 for white in an image that uses more than 8 bits, however few more.

    Raises:
        Exception: If it is no image. Each of Pillow's decoders fails in its own way.
    """
    if isinstance(item, Image.Image):
        return _upright_rgb(item, full_16_bits)
    if not isinstance(item, Path | str | bytes | bytearray | memoryview):
        return _upright_rgb(_from_array(np.asarray(item), full_16_bits), full_16_bits)
    try:
        with Image.open(item if isinstance(item, Path | str) else io.BytesIO(item)) as opened:
            return _upright_rgb(opened, full_16_bits)
    except UnidentifiedImageError:
        raise ValueError("not an image that can be read") from None


def _upright_rgb(image: Image.Image, full_16_bits: bool) -> Image.Image:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):  # convert() would clip these, and not scale them
        image = _from_array(np.asarray(image), full_16_bits)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _from_array(values: NDArray[Any], full_16_bits: bool) -> Image.Image:
    if values.ndim == 3 and values.shape[2] == 1:
        values = values[:, :, 0]
    if not (values.ndim == 2 or (values.ndim == 3 and values.shape[2] <= 4)) or not values.size:
        raise ValueError(f"its shape is {values.shape}, not (height, width) or (height, width, channels)")
    return Image.fromarray(values if values.dtype == np.uint8 else _in_8_bits(values, full_16_bits))


def _in_8_bits(values: NDArray[Any], full_16_bits: bool) -> NDArray[np.uint8]:
    """Scale from the least usual range that holds the values, or else from their own least to greatest."""
    overshoot = _OVERSHOOT if values.dtype.kind == "f" else 0
    values = values.astype(np.float32)
    finite = values[np.isfinite(values)]
    if not finite.size:
        raise ValueError("it holds no finite value")
    black, white = float(finite.min()), float(finite.max())
    whites = (255, 65535) if full_16_bits else _WHITES
    usual = next((level for level in whites if white <= level * (1 + overshoot)), None)
    # The second test fails for values such as 0 to 0.001 or 0 to 20.0, which would be nearly black.
    if usual and black >= -overshoot * white and (white >= usual / 8 or full_16_bits):
        black, white = 0, usual
    scaled = (np.nan_to_num(values, nan=black, posinf=white, neginf=black) - black) / ((white - black) or 1)
    return np.asarray((scaled * 255).round().clip(0, 255), np.uint8)
