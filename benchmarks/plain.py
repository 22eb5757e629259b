"""The papers' training steps as one would first write them, with torch's defaults throughout."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from zslbench import Train

Step = Callable[[], None]


def _network(inputs: int, width: int, outputs: int, device: torch.device, leak: float = 0.2) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, width), nn.LeakyReLU(leak), nn.Linear(width, outputs)).to(device)


def _batch(train: Train, size: int) -> tuple[Tensor, Tensor, Tensor]:
    rows = torch.randperm(len(train.labels))[:size]
    labels = train.labels[rows]
    return train.features[rows], train.classes.semantics[labels], labels


def _descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    loss.item()


def cada_vae(train: Train) -> Step:
    width, attributes, device = train.features.shape[1], train.classes.semantics.shape[1], train.labels.device
    encoders = nn.ModuleList(
        [_network(width, 1560, 128, device, 0), _network(attributes, 1450, 128, device, 0)]
    )
    decoders = nn.ModuleList([_network(64, 1660, width, device, 0), _network(64, 665, attributes, device, 0)])
    optimiser = torch.optim.Adam([*encoders.parameters(), *decoders.parameters()], 1.5e-4, amsgrad=True)

    def step() -> None:
        inputs = _batch(train, 50)
        (mean, v), (other_mean, other_v) = codes = [encoders[i](inputs[i]).chunk(2, 1) for i in (0, 1)]
        gap = (mean - other_mean).square() + ((v / 2).exp() - (other_v / 2).exp()).square()
        loss = 8.13 * gap.sum(1).sqrt().sum()
        for source, (mean, v) in enumerate(codes):
            latent = mean + v.exp() * torch.randn_like(v[:, :1])
            loss += 0.25 * (mean.square() + v.exp() - v - 1).sum() / 2
            for target in (0, 1):
                error = (decoders[target](latent) - inputs[target]).abs().sum()
                loss += error if source == target else 2.37 * error
        _descend(optimiser, loss)

    return step


def ganzrl(train: Train) -> Step:
    semantics, width, device = train.classes.semantics, train.features.shape[1], train.labels.device
    classes, attributes = semantics.shape
    generator = nn.ModuleList([nn.Linear(30, 1024), nn.Linear(attributes, 1024), nn.Linear(2048, width)]).to(
        device
    )
    discriminator = _network(width + attributes, 1024, 1, device)
    maps = nn.ModuleList(
        nn.Sequential(nn.Linear(inputs, 1024), nn.LeakyReLU(0.2), nn.BatchNorm1d(1024))
        for inputs in (width, attributes)
    ).to(device)
    for_maps = torch.optim.Adam(maps.parameters(), 1e-4)
    for_generator, for_discriminator = (
        torch.optim.RMSprop(n.parameters(), 1e-4) for n in (generator, discriminator)
    )

    def generate(described: Tensor) -> Tensor:
        hidden = [generator[0](torch.randn(len(described), 30, device=device)), generator[1](described)]
        return torch.sigmoid(generator[2](functional.leaky_relu(torch.cat(hidden, 1), 0.2)))

    def scores(*batches: Tensor) -> list[Tensor]:
        embedded = functional.normalize(maps[1](semantics))
        return [functional.normalize(maps[0](rows)) @ embedded.T for rows in batches]

    def hinge(higher: Tensor, lower: Tensor) -> Tensor:
        return (0.2 - higher + lower).relu().sum(1).mean()

    def step() -> None:
        real, described, labels = _batch(train, 64)
        fake, own = generate(described), labels[:, None]
        on_real, on_fake = (discriminator(torch.cat([rows, described], 1)) for rows in (real, fake.detach()))
        _descend(
            for_discriminator, functional.softplus(-on_real).mean() + functional.softplus(on_fake).mean()
        )
        _descend(for_generator, functional.softplus(-discriminator(torch.cat([fake, described], 1))).mean())
        others = (own + torch.randint(1, classes, (len(own), 15), device=device)) % classes
        with torch.no_grad():
            same = generate(described)
            mixed = generate(semantics[others].lerp(semantics[own], 0.4).flatten(0, 1))
        (of_real,) = scores(real)
        _descend(for_maps, hinge(of_real.gather(1, own), of_real.gather(1, others)))
        of_real, of_same = scores(real, same)
        gap = (of_real - of_same).gather(1, own).square().mean()
        _descend(for_maps, hinge(of_same.gather(1, own), of_same.gather(1, others)) + gap)
        of_real, of_mixed = scores(real, mixed)
        between = of_mixed.gather(1, own.repeat_interleave(15, 0)).view_as(others)
        _descend(for_maps, hinge(of_real.gather(1, own), between) + hinge(between, of_real.gather(1, others)))

    return step


def f_clswgan(train: Train) -> Step:
    width = train.features.shape[1]
    (classes, attributes) = train.classes.semantics.shape
    device = train.labels.device
    generator = _network(2 * attributes, 4096, width, device)
    critic = _network(width + attributes, 4096, 1, device)
    judge = nn.Linear(width, classes, device=device).requires_grad_(False)
    for_generator, for_critic = (
        torch.optim.Adam(n.parameters(), 1e-4, betas=(0.5, 0.999)) for n in (generator, critic)
    )

    def generate(described: Tensor) -> Tensor:
        return torch.relu(generator(torch.cat([torch.randn_like(described), described], 1)))

    def step() -> None:
        critic.requires_grad_(True)
        for _ in range(5):
            real, described, labels = _batch(train, 64)
            with torch.no_grad():
                fake = generate(described)
            between = real.lerp(fake, torch.rand_like(real[:, :1])).requires_grad_()
            on_real, on_fake, on_between = (
                critic(torch.cat([rows, described], 1)) for rows in (real, fake, between)
            )
            (slope,) = torch.autograd.grad(on_between.sum(), between, create_graph=True)
            _descend(
                for_critic, on_fake.mean() - on_real.mean() + 10 * (slope.norm(dim=1) - 1).square().mean()
            )
        critic.requires_grad_(False)
        fake = generate(described)
        misjudged = functional.cross_entropy(judge(fake), labels)
        _descend(for_generator, 0.01 * misjudged - critic(torch.cat([fake, described], 1)).mean())

    return step
