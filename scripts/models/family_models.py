"""Exports convolutional and recurrent models of other families than those of bench_models.py, and as it does.

Needs scripts/requirements/models.txt.
"""

from collections.abc import Callable
from pathlib import Path

import torch
import torchvision.models as vision
from torch import Tensor, nn
from torch.nn import functional

from scripts.models.bench_models import Example, calibrated, export_case
from scripts.models.case_files import export_named


def layer(inputs: int, outputs: int, kernel: int = 1, stride: int = 1, dilation: int = 1, groups: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2 * dilation, dilation, groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.SiLU())


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class UNet(nn.Module):
    """Reflection, instance and group normalisation, dilation, and two kinds of upsampling."""

    def __init__(self) -> None:
        super().__init__()

        def block(inputs: int, width: int) -> nn.Module:
            first = [nn.ReflectionPad2d(1), nn.Conv2d(inputs, width, 3), nn.InstanceNorm2d(width, affine=True)]
            second = [nn.Conv2d(width, width, 3, padding=2, dilation=2), nn.GroupNorm(4, width)]
            return nn.Sequential(*first, nn.LeakyReLU(0.1), *second, nn.SiLU())

        self.blocks = nn.ModuleList([block(3, 24), block(24, 48), block(48, 96), block(96, 48), block(72, 24)])
        self.up = nn.ConvTranspose2d(96, 48, 4, 2, 1)
        self.head = nn.Conv2d(24, 3, 1)

    def forward(self, x: Tensor) -> Tensor:
        fine = self.blocks[0](x)
        middle = self.blocks[1](functional.max_pool2d(fine, 2))
        coarse = self.blocks[2](functional.avg_pool2d(middle, 2))
        middle = self.blocks[3](torch.cat([self.up(coarse), middle], 1))
        doubled = functional.interpolate(middle, scale_factor=2, mode="bilinear")
        return self.head(self.blocks[4](torch.cat([doubled, fine], 1)))


class CrossStage(nn.Module):
    """The block of recent YOLO detectors: half of the channels go through layers, and every stage is concatenated."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        half = width // 2
        self.first = layer(inputs, width)
        self.middle = Residual(layer(half, half, 3), layer(half, half, 3))
        self.last = layer(3 * half, width)

    def forward(self, x: Tensor) -> Tensor:
        kept, changed = self.first(x).chunk(2, 1)
        return self.last(torch.cat([kept, changed, self.middle(changed)], 1))


class Detector(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        stages = [nn.Sequential(layer(n, 2 * n, 3, 2), CrossStage(2 * n, 2 * n)) for n in (16, 32, 64, 128)]
        self.fine = nn.Sequential(layer(3, 16, 3, 2), *stages[:3])
        self.coarse = stages[3]
        self.pooled = layer(512, 256)
        self.head = nn.Sequential(CrossStage(384, 128), layer(128, 80, 3), nn.Conv2d(80, 85, 1))

    def forward(self, x: Tensor) -> Tensor:
        fine = self.fine(x)
        coarse = self.coarse(fine)
        coarse = self.pooled(torch.cat([coarse, functional.max_pool2d(coarse, 5, 1, 2)], 1))
        return self.head(torch.cat([functional.interpolate(coarse, scale_factor=2), fine], 1)).flatten(2).sigmoid()


def dilated() -> nn.Module:
    blocks = [Residual(layer(128, 128, 3, dilation=dilation)) for dilation in (2, 4, 6, 12)]
    return nn.Sequential(layer(3, 128, 4, 4), *blocks, nn.Conv2d(128, 21, 1))


def large_kernels() -> nn.Module:
    blocks = [Residual(layer(96, 96), layer(96, 96, size, groups=96), layer(96, 96)) for size in (31, 13, 9, 7, 5)]
    return nn.Sequential(layer(3, 96, 7, 4), *blocks)


def odd_channels() -> nn.Module:
    layers = []
    for inputs, width in ((3, 13), (13, 27), (27, 50), (50, 99)):
        wide = 3 * width
        inverted = Residual(layer(width, wide), layer(wide, wide, 3, groups=wide), layer(wide, width))
        layers += [layer(inputs, width, 3, 2), Residual(layer(width, width, 3)), inverted]
    return nn.Sequential(*layers)


def temporal() -> Example:
    blocks = [Residual(nn.Conv1d(64, 64, 3, padding=2**i, dilation=2**i), nn.ReLU()) for i in range(6)]
    depthwise = Residual(nn.Conv1d(64, 64, 31, padding=15, groups=64), nn.SiLU(), nn.Conv1d(64, 64, 1))
    return nn.Sequential(nn.Conv1d(40, 64, 5), *blocks, depthwise), (torch.randn(1, 40, 2000),)


class Recurrent(nn.Module):
    def __init__(self, layers: nn.Module) -> None:
        super().__init__()
        self.layers = layers

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x)[0]


def recurrent(layers: nn.RNNBase, steps: int, batch: int) -> Example:
    return Recurrent(layers), (torch.randn(steps, batch, layers.input_size),)


def images(model: nn.Module, side: int = 224, batch: int = 1) -> Example:
    return calibrated(model, 3, side, side)[0], (torch.randn(batch, 3, side, side),)


SUITE: dict[str, Callable[[], Example]] = {
    "resnext50": lambda: images(vision.resnext50_32x4d()),
    "regnet_y": lambda: images(vision.regnet_y_400mf()),
    "efficientnet_b0": lambda: images(vision.efficientnet_b0()),
    "mobilenet_v3-dynamo": lambda: images(vision.mobilenet_v3_small()),
    "shufflenet_v2": lambda: images(vision.shufflenet_v2_x1_0()),
    "densenet121": lambda: images(vision.densenet121()),
    "convnext_tiny": lambda: images(vision.convnext_tiny()),
    "unet": lambda: images(UNet(), 128),
    "detector-dynamo": lambda: images(Detector(), 416),
    "dilated": lambda: images(dilated(), 256),
    "large_kernels": lambda: images(large_kernels()),
    "odd_channels": lambda: images(odd_channels()),
    "temporal": temporal,
    "resnet18_batch8": lambda: images(vision.resnet18(), batch=8),
    "mobilenet_v2_batch32-dynamo": lambda: images(vision.mobilenet_v2(), 128, batch=32),
    "lstm16_1000_steps": lambda: recurrent(nn.LSTM(8, 16), 1000, 1),
    "lstm512": lambda: recurrent(nn.LSTM(256, 512), 100, 1),
    "lstm256_batch32": lambda: recurrent(nn.LSTM(128, 256), 50, 32),
    "bigru200_batch8": lambda: recurrent(nn.GRU(128, 200, bidirectional=True), 100, 8),
}


def export(name: str, case: Path) -> None:
    """A name that ends in -dynamo goes through that exporter, with a batch of any size."""
    torch.manual_seed(0)
    dynamo = {"dynamo": True, "opset_version": 21, "dynamic_shapes": ({0: "batch"},), "external_data": False}
    export_case(*SUITE[name](), case, **(dynamo if name.endswith("-dynamo") else {}))


if __name__ == "__main__":
    export_named(__doc__, list(SUITE), export)
