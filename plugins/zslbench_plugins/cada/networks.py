"""One modality's encoder and decoder."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from zslbench.training import Scaled, xavier_linear


class Gaussian(NamedTuple):
    """Latent distributions, one a row. The losses read `v` as a log variance."""

    mean: Tensor
    v: Tensor

    def rows(self, index: Tensor) -> "Gaussian":
        """As an embedding, whose gradient on a card, unlike that of index_select, is the same every time."""
        return Gaussian(functional.embedding(index, self.mean), functional.embedding(index, self.v))

    def sample(self, sampling: str) -> Tensor:
        if sampling == "textbook":
            return self.mean.addcmul((self.v / 2).exp(), torch.randn_like(self.v))
        # The authors scale by exp(v) and share one noise value across a row; their results depend on it.
        return self.mean.addcmul(self.v.exp(), torch.randn_like(self.v[:, :1]))


class Encoder(nn.Module):
    def __init__(self, inputs: int, width: int, latent: int) -> None:
        super().__init__()
        self.body = xavier_linear(inputs, width)
        self.mean, self.v = xavier_linear(width, latent), xavier_linear(width, latent)

    def hidden(self, rows: Tensor) -> Tensor:
        return self.body.forward(rows).relu_()

    def forward(self, rows: Tensor) -> Gaussian:
        hidden = self.hidden(rows)
        return Gaussian(self.mean(hidden), self.v(hidden))

    def everything(self, rows: Scaled) -> Gaussian:
        """All rows' distributions, with no gradient."""
        return Gaussian(*rows.map(lambda chunk: torch.cat(self(chunk), dim=1)).chunk(2, dim=1))


class Vae(nn.Module):
    def __init__(self, inputs: int, encoder_width: int, latent: int, decoder_width: int) -> None:
        super().__init__()
        self.encoder = Encoder(inputs, encoder_width, latent)
        self.decoder = nn.Sequential(
            xavier_linear(latent, decoder_width), nn.ReLU(inplace=True), xavier_linear(decoder_width, inputs)
        )
