"""Time one CADA-VAE step of the paper's recipe at CUB's size, beside a plain PyTorch loop.

Run `python benchmarks/step.py [DEVICE]` on an idle machine.
"""

import statistics
import sys
from collections.abc import Callable
from time import perf_counter

import torch
from torch import Tensor, nn

from zslbench.training import Scaled, run_epochs
from zslbench_plugins.cada.alignment import Alignment, warmed_up
from zslbench_plugins.cada.networks import Vae
from zslbench_plugins.cada.settings import CadaSettings

ROWS, WIDTH, CLASSES, ATTRIBUTES = 7057, 2048, 150, 312
STEPS, ROUNDS = 40, 5
SETTINGS = CadaSettings()
WEIGHTS = warmed_up(SETTINGS, 50)  # every term is on, which makes this the slowest kind of step


def tuned(features: Tensor, labels: Tensor, semantics: Tensor) -> Callable[[], None]:
    image, semantic = (
        vae.to(features.device) for vae in (Vae(WIDTH, 1560, 64, 1660), Vae(ATTRIBUTES, 1450, 64, 665))
    )
    alignment = Alignment(image, semantic, Scaled(features, lambda rows: rows), labels, semantics, SETTINGS)

    def step(batch: Tensor, epoch: int) -> None:
        alignment.optimiser.minimise(alignment.loss(batch, WEIGHTS, None, None))

    return lambda: run_epochs(step, STEPS * 50, epochs=1, batch_size=50, device=features.device, static=True)


def plain(features: Tensor, labels: Tensor, semantics: Tensor) -> Callable[[], None]:
    """The same model and loss with torch's defaults, one decoder pass for each term."""

    def network(inputs: int, width: int, outputs: int) -> nn.Module:
        return nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, outputs))

    encoders = nn.ModuleList([network(WIDTH, 1560, 128), network(ATTRIBUTES, 1450, 128)])
    decoders = nn.ModuleList([network(64, 1660, WIDTH), network(64, 665, ATTRIBUTES)])
    model = nn.ModuleList([encoders, decoders]).to(features.device)
    optimiser = torch.optim.Adam(model.parameters(), SETTINGS.learning_rate, amsgrad=True)

    def steps() -> None:
        for _ in range(STEPS):
            batch = torch.randperm(ROWS)[:50]
            inputs = features[batch], semantics[labels[batch]]
            (mean, v), (other_mean, other_v) = codes = [encoders[i](inputs[i]).chunk(2, 1) for i in (0, 1)]
            gap = (mean - other_mean).square() + ((v / 2).exp() - (other_v / 2).exp()).square()
            loss = WEIGHTS.alignment * gap.sum(1).sqrt().sum()
            for source, (mean, v) in enumerate(codes):
                latent = mean + v.exp() * torch.randn_like(v[:, :1])
                loss += WEIGHTS.kl * (mean.square() + v.exp() - v - 1).sum() / 2
                for target in (0, 1):
                    error = (decoders[target](latent) - inputs[target]).abs().sum()
                    loss += error if source == target else WEIGHTS.cross * error
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            loss.item()

    return steps


def main(device: torch.device) -> None:
    torch.manual_seed(0)
    data = torch.rand(ROWS, WIDTH), torch.randint(CLASSES, (ROWS,)), torch.rand(CLASSES, ATTRIBUTES)
    medians = {}
    for make in (plain, tuned):  # plain first: the tuned loop's allocator settings outlast it
        steps, times = make(*(tensor.to(device) for tensor in data)), []
        for _ in range(ROUNDS + 1):
            began = perf_counter()
            steps()
            torch.zeros(1, device=device).item()  # wait for the device
            times.append((perf_counter() - began) / STEPS * 1000)
        medians[make] = statistics.median(times[1:])
        print(f"{make.__name__}: {medians[make]:.1f} ms a step")
    print(
        f"{medians[plain] / medians[tuned]:.2f} times as fast on {device}, {torch.get_num_threads()} threads"
    )


if __name__ == "__main__":
    main(torch.device(sys.argv[1] if len(sys.argv) > 1 else "cpu"))
