"""Times feature extraction beside a plain transformers loop, and checks that the features hold.

    python -m benchmarks.extraction [FOLDER] [--images 64] [--backbone NAME]...

FOLDER has a subfolder of photos for each class. Without it the images are drawn, which is enough for the
times but says little about accuracy.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from PIL import Image

from zslbench.data.encoders.folders import IMAGE_SUFFIXES, files_under
from zslbench.data.encoders.pair import IMAGE_MODEL, SHARED_SPACE_MODEL, Encoders

Extractor = Callable[[Sequence[Path]], NDArray[np.float32]]
PLAIN_BATCH = 32


def drawn_images(folder: Path, count: int) -> list[Path]:
    """Write smooth random JPEGs of a web photo's size."""
    paths = [folder / f"{number}.jpg" for number in range(count)]
    for seed, path in enumerate(paths):
        colours = np.random.default_rng(seed).integers(0, 256, (24, 32, 3), np.uint8)
        Image.fromarray(colours).resize((500, 375), Image.Resampling.BICUBIC).save(path, quality=90)
    return paths


def plain_loop(name: str, dtype: torch.dtype) -> Extractor:
    """What one would write with transformers alone."""
    model = transformers.AutoModel.from_pretrained(name, dtype=dtype).eval()
    tower = getattr(model, "vision_model", model)
    processor: Any = transformers.AutoImageProcessor.from_pretrained(name)

    @torch.inference_mode()
    def extract(paths: Sequence[Path]) -> NDArray[np.float32]:
        parts = []
        for start in range(0, len(paths), PLAIN_BATCH):
            images = [Image.open(path).convert("RGB") for path in paths[start : start + PLAIN_BATCH]]
            pixels = processor(images, return_tensors="pt")["pixel_values"].to(dtype)
            parts.append(tower(pixel_values=pixels).pooler_output.flatten(1).float())
        return torch.cat(parts).numpy()

    return extract


def compare(name: str, paths: list[Path], has_classes: bool, rounds: int) -> None:
    """Print a row for each way of extracting. They take turns, and each one's best round counts."""
    encoders = Encoders.named(name, device="cpu", precision="float32")
    ways = {"plain loop, float32": plain_loop(name, torch.float32), "zslbench, float32": encoders.features}
    if (fastest := Encoders.named(name, device="cpu")).backbone.precision == "bfloat16":
        ways |= {
            "plain loop, bfloat16": plain_loop(name, torch.bfloat16),
            "zslbench, bfloat16": fastest.features,
        }
    features, wall, cpu = {}, dict.fromkeys(ways, np.inf), dict.fromkeys(ways, np.inf)
    for extract in ways.values():
        extract(paths[:4])
    for _ in range(rounds):
        for way, extract in ways.items():
            started, used = time.perf_counter(), time.process_time()
            rows = extract(paths)
            wall[way] = min(wall[way], (time.perf_counter() - started) / len(paths))
            cpu[way] = min(cpu[way], (time.process_time() - used) / len(paths))
            features[way] = rows / np.linalg.norm(rows, axis=1, keepdims=True)

    plain, vectors = next(iter(ways)), None
    if has_classes and encoders.same_space:
        vectors = encoders.class_vectors(sorted({path.parent.name for path in paths}))
    for way, rows in features.items():
        same = ""
        if vectors is not None:
            answers, plain_answers = (rows @ vectors.T).argmax(1), (features[plain] @ vectors.T).argmax(1)
            same = f"{np.mean(answers == plain_answers):.1%}"
        cosine = (rows * features[plain]).sum(axis=1).min()
        times = f"{wall[way] * 1000:.1f} | {cpu[way] * 1000:.1f} | {wall[plain] / wall[way]:.2f}"
        print(f"| {name} | {way} | {times} | {cosine:.4f} | {same} |", flush=True)


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--images", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--backbone", action="append")
    options = parser.parse_args()
    capabilities = torch.cpu.get_capabilities()
    bfloat16 = "with" if capabilities.get("avx512_bf16") else "without"
    print(f"{capabilities['cpu_name']}, {torch.get_num_threads()} threads, {bfloat16} bfloat16\n")
    print("| backbone | way | ms an image | CPU ms | speed-up | least cosine | same zero-shot answer |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        if options.folder:
            found = files_under(options.folder, IMAGE_SUFFIXES)
            paths = found[:: max(1, len(found) // options.images)][: options.images]
        else:
            paths = drawn_images(Path(scratch), options.images)
        for name in options.backbone or (IMAGE_MODEL, SHARED_SPACE_MODEL):
            compare(name, paths, options.folder is not None, options.rounds)


if __name__ == "__main__":
    main()
