"""Hugging Face models that turn images into features and text into class vectors."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray

from zslbench.errors import ZslbenchError
from zslbench.support import progress

BACKBONE = "microsoft/resnet-50"
TEXT_MODEL = "sentence-transformers/all-mpnet-base-v2"
BATCH = 32
_IMAGE_SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm"}
_IMAGE_SUFFIXES |= {".heic", ".heif", ".avif"}  # named as unreadable where Pillow has no decoder for them


def is_image(path: Path) -> bool:
    return path.suffix.lower() in _IMAGE_SUFFIXES


def images_in(folder: Path) -> list[Path]:
    """At any depth, without hidden files and folders."""
    found = (path for path in folder.rglob("*") if is_image(path) and not path.is_dir())
    return sorted(
        p
        for p in found
        if not any(part.startswith((".", "__MACOSX")) for part in p.relative_to(folder).parts)
    )


@contextmanager
def _loading(name: str) -> Iterator[Any]:
    try:
        import PIL  # noqa: F401
        import transformers
    except ImportError as error:
        raise ZslbenchError("This needs the 'extract' extra: pip install transformers pillow") from error
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield transformers
    except Exception as error:  # the hub client and the model code raise many types
        reason = str(error).strip().partition("\n")[0][:200]
        raise ZslbenchError(
            f"Cannot load the model '{name}': {reason} Give the name of a Hugging Face model with safetensors "
            "weights, or the folder of one."
        ) from error


class _Encoder:
    role: str

    def __init__(self, name: str, device: torch.device, revision: str | None = None) -> None:
        self.device = device
        name = str(Path(name).resolve()) if Path(name, "config.json").is_file() else name
        options = {"revision": revision or None, "trust_remote_code": False}
        with _loading(name) as transformers:
            model, report = transformers.AutoModel.from_pretrained(
                name, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **options
            )
            self.prepare = self._preprocessor(transformers).from_pretrained(name, **options)
            # The hub's cache keeps each revision's files in a folder named after its commit.
            config = Path(transformers.utils.cached_file(name, "config.json", revision=revision or None))
        commit = "" if Path(name).is_dir() else config.parent.name
        # A local model has no revision, so its files' times tell when it was trained further.
        self.version = [file.stat().st_mtime_ns for file in sorted(Path(name).glob("*.safetensors"))]
        self.untrained = set(report["missing_keys"])
        self.about = {
            self.role: name,
            f"{self.role} revision": commit,
        }
        self.model = model.eval().to(device)

    @classmethod
    def recorded_in(cls, about: Mapping[str, str], device: torch.device) -> Self:
        return cls(about[cls.role], device, about.get(f"{cls.role} revision"))

    def _preprocessor(self, transformers: Any) -> Any:
        raise NotImplementedError


class TextEncoder(_Encoder):
    role = "text model"

    def _preprocessor(self, transformers: Any) -> Any:
        return transformers.AutoTokenizer

    @torch.inference_mode()
    def __call__(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """The mean of each text's token vectors, at length 1."""
        parts = []
        for start in range(0, len(texts), BATCH):
            batch = list(texts[start : start + BATCH])
            tokens = self.prepare(batch, padding=True, truncation=True, return_tensors="pt").to(self.device)
            parts.append(
                (self.model(**tokens).last_hidden_state * tokens["attention_mask"][..., None]).sum(1)
            )
        return torch.nn.functional.normalize(torch.cat(parts)).cpu().numpy()


class ImageEncoder(_Encoder):
    role = "backbone"

    def _preprocessor(self, transformers: Any) -> Any:
        return transformers.AutoImageProcessor

    @torch.inference_mode()
    def __call__(self, paths: Sequence[Path]) -> tuple[NDArray[np.float32], dict[Path, str]]:
        """The pooled features of one batch's readable images, and what is wrong with each of the others."""
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            loaded = dict(zip(paths, pool.map(self._pixels, paths), strict=True))
        faults = {path: fault for path, fault in loaded.items() if isinstance(fault, str)}
        if not (pixels := [image for image in loaded.values() if not isinstance(image, str)]):
            return np.empty((0, 0), np.float32), faults
        batch = torch.cat(pixels).to(self.device, memory_format=torch.channels_last)
        output = getattr(self.model, "vision_model", self.model)(pixel_values=batch)
        pooled, last = getattr(output, "pooler_output", None), output.last_hidden_state
        if pooled is None or any("pooler" in key for key in self.untrained):  # a classifier's has no weights
            pooled = last[:, 0] if last.ndim == 3 else last.mean((2, 3))
        return pooled.flatten(1).cpu().numpy(), faults

    def batches(
        self, paths: Sequence[Path], skipped: Callable[[str], None]
    ) -> Iterator[tuple[list[Path], NDArray[np.float32]]]:
        """The readable images of each batch, with their features. `skipped` is told of the others."""
        for start in range(0, len(paths), BATCH):
            batch = paths[start : start + BATCH]
            features, faults = self(batch)
            for path, fault in faults.items():
                skipped(f"Skipped {path}: {fault}.")
            if read := [path for path in batch if path not in faults]:
                yield read, features
            progress.report((start + len(batch)) / len(paths))

    def _pixels(self, path: Path) -> torch.Tensor | str:
        from PIL import Image, ImageOps, UnidentifiedImageError

        try:
            with Image.open(path) as opened:
                image = ImageOps.exif_transpose(opened)
                if image.mode.startswith("I"):  # 16 bits, which convert() would clip and not scale
                    image = Image.fromarray((np.asarray(image) >> 8).clip(0, 255).astype(np.uint8))
                if image.has_transparency_data:
                    image = Image.alpha_composite(
                        Image.new("RGBA", image.size, "white"), image.convert("RGBA")
                    )
                pixels: torch.Tensor = self.prepare(image.convert("RGB"), return_tensors="pt")["pixel_values"]
                return pixels
        except UnidentifiedImageError:
            return "not an image that can be read"
        except Exception as error:  # each of Pillow's decoders fails in its own way
            return str(getattr(error, "strerror", None) or error)
