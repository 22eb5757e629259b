"""Time and peak memory at ImageNet's size, on made-up features: this checks scale, not accuracy."""

from pathlib import Path

import h5py
import numpy as np
import torch

from benchmarks.machine import Machine
from benchmarks.process import command, heading, row

WIDTH, WORDS, SEEN, UNSEEN = 2048, 500, 1000, 360
ROWS = {"train": 1_281_167, "val": 50_000, "unseen": 54_000}


def write_layout(folder: Path, rows: dict[str, int], unseen: int) -> None:
    """Three MAT v7.3 files as ImageNet's features are published, sorted by class."""
    random = np.random.default_rng(0)
    words = random.standard_normal((SEEN + unseen, WORDS), np.float32)
    means = words @ random.standard_normal((WORDS, WIDTH), np.float32) / 200
    noise = random.standard_normal((1 << 14, WIDTH), np.float32)
    folder.mkdir()
    with h5py.File(folder / "w2v.mat", "w") as file:
        file["w2v"] = words.T
    parts = (
        ("train", "seen.mat", "", 0, SEEN),
        ("val", "seen.mat", "_val", 0, SEEN),
        ("unseen", "unseen.mat", "", SEEN, unseen),
    )
    for part, name, suffix, first, classes in parts:
        labels = first + np.arange(rows[part]) * classes // rows[part]
        with h5py.File(folder / name, "a") as file:
            file[f"labels{suffix}"] = labels[None] + 1.0
            features = file.create_dataset(f"features{suffix}", (len(labels), WIDTH), "f4")
            for start in range(0, len(labels), 2048):
                own = labels[start : start + 2048]
                features[start : start + len(own)] = (
                    means[own] + noise[random.integers(len(noise), size=len(own))]
                ).clip(0)


def report(machine: Machine, scratch: Path, share: float) -> None:
    def measure(label: str, line: str, operations: float = 0) -> None:
        usage = command(line, scratch)
        ratio = usage.seconds * machine.rates[torch.float32] / operations if operations else ""
        row(label, usage.seconds, ratio, usage.peak, usage.private)

    rows = {part: round(count * share) for part, count in ROWS.items()}
    run = "run --protocol gzsl --dataset big --method"
    # The Gram matrix of the training rows, and each test row against each class.
    operations = 2 * WIDTH * (rows["train"] * WIDTH + (rows["val"] + rows["unseen"]) * (SEEN + UNSEEN))
    write_layout(scratch / "big", rows, UNSEEN)
    heading("Work", "Time (s)", "Times the products", "Peak (GB)", "Without the mapped file")
    measure("convert and check", "data check big")
    for method in ("eszsl", "sae", "analytic"):
        measure(method, f"{run} {method}", operations)
    measure("the same again", f"{run} analytic")
    measure("conse, one epoch", f"{run} conse --preset fast --set epochs=1")
    write_layout(scratch / "wide", {"train": 20_000, "val": SEEN, "unseen": 20_000}, 20_000)
    for method in ("eszsl", "analytic"):
        measure(f"{method}, 20,000 candidates", f"run --protocol zsl --dataset wide --method {method}")
