"""Swaps a model's layers for equivalent ones that are faster on a CPU.

Most are oneDNN's, through the operators that torch's own compiler emits.
"""

import math
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

# transformers' classes, by name.
_CONVOLUTIONS = ("ResNetConvLayer", "ResNetShortCut")
_RESIDUAL_BLOCKS = ("ResNetBasicLayer", "ResNetBottleNeckLayer")
_TANH_GELUS = ("GELUTanh", "PytorchGELUTanh", "NewGELUActivation")

# oneDNN chooses a weight's layout by the input's size, and converting it at each call can take longer than
# the product. A layout is kept for each size of batch.
_by_input_size = lru_cache(maxsize=4)


def can_fuse(device: torch.device, dtype: torch.dtype) -> bool:
    """Whether oneDNN has fast kernels for this device and number type."""
    return (
        device.type == "cpu"
        and torch.backends.mkldnn.is_available()
        and torch.backends.cpu.get_cpu_capability().startswith("AVX")
        and (dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported())
    )


def fold_normalisations(model: nn.Module) -> None:
    """Fold each of a ResNet's batch normalisations into the convolution before it. This suits any device."""
    layer: Any
    for layer in list(model.modules()):
        if type(layer).__name__ in _CONVOLUTIONS:
            layer.convolution = fuse_conv_bn_eval(layer.convolution, layer.normalization)
            layer.normalization = nn.Identity()


def fuse(model: nn.Module) -> None:
    """Swap every layer that has a faster form. Call `fold_normalisations` first."""
    is_plain_resnet = (
        type(model).__name__ == "ResNetModel" and getattr(model.config, "hidden_act", "") == "relu"
    )
    for parent in reversed(list(model.modules())):  # inner layers first
        for name, layer in list(parent.named_children()):
            kind = type(layer).__name__
            if type(layer) is nn.Linear and _beats_mkl(layer.weight.dtype):
                setattr(parent, name, _Linear(layer))
            elif kind in _TANH_GELUS:
                setattr(parent, name, _TanhGelu())
            elif kind in _CONVOLUTIONS and is_plain_resnet:
                setattr(parent, name, _Convolution(layer))
            elif kind in _RESIDUAL_BLOCKS and is_plain_resnet:
                setattr(parent, name, _ResidualBlock(layer))


def _beats_mkl(dtype: torch.dtype) -> bool:
    """MKL, which torch uses for float32, is at the processor's limit with AVX2 but ignores AMD's AVX-512."""
    return dtype != torch.float32 or torch.backends.cpu.get_cpu_capability() != "AVX2"


class _Linear(nn.Linear):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__(layer.in_features, layer.out_features, device="meta")
        self.weight, self.bias = layer.weight, layer.bias
        weight = layer.weight.detach().contiguous()
        self._packed = _by_input_size(lambda count: torch.ops.mkldnn._reorder_linear_weight(weight, count))

    def forward(self, input: Tensor) -> Any:
        weight = self._packed(math.prod(input.shape[:-1]))
        return torch.ops.mkldnn._linear_pointwise(input.contiguous(), weight, self.bias, "none", [], "")


class _TanhGelu(nn.Module):
    """GELU's tanh form through (1 + tanh u) / 2 = sigmoid 2u, since torch's tanh is slow."""

    def forward(self, values: Tensor) -> Tensor:
        slope = 2 * math.sqrt(2 / math.pi)
        gate = torch.addcmul(values.new_ones(()), values, values, value=0.044715).mul_(values).mul_(slope)
        return gate.sigmoid_().mul_(values)


class _Convolution(nn.Module):
    """A ResNet's convolution, with its ReLU applied while the result is still in a register."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        convolution = layer.convolution
        weight, self._bias = convolution.weight.detach(), convolution.bias.detach()
        geometry = convolution.padding, convolution.stride, convolution.dilation, convolution.groups
        self._geometry = geometry
        self._packed = _by_input_size(
            lambda size: torch.ops.mkldnn._reorder_convolution_weight(weight, *geometry, size)
        )
        self._activation = "relu" if isinstance(getattr(layer, "activation", None), nn.ReLU) else "none"

    def forward(self, maps: Tensor) -> Any:
        return torch.ops.mkldnn._convolution_pointwise(
            maps, self._packed(maps.shape), self._bias, *self._geometry, self._activation, [], ""
        )

    def add_and_rectify(self, maps: Tensor, residual: Tensor) -> Any:
        """Overwrite `residual` with the ReLU of itself plus the convolution of `maps`."""
        return torch.ops.mkldnn._convolution_pointwise_.binary(
            residual,
            maps,
            self._packed(maps.shape),
            self._bias,
            *self._geometry,
            "add",
            1.0,
            "relu",
            [],
            None,
        )


class _ResidualBlock(nn.Module):
    def __init__(self, block: Any) -> None:
        super().__init__()
        self.shortcut, self.body, self.last = block.shortcut, block.layer[:-1], block.layer[-1]

    def forward(self, maps: Tensor) -> Any:
        return self.last.add_and_rectify(self.body(maps), self.shortcut(maps))
