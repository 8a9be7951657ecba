"""Models as researchers write them, and seeded samples of their shapes. Both sides of a comparison import this."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

CLASSES, BATCH, LR = 10, 10, 0.02
LETTERS, WORDS, TEST_SAMPLES = 80, 2000, 500


def cnn() -> nn.Module:
    """The network of pfl-research's own CIFAR-10 benchmark."""
    features = [nn.Conv2d(3, 32, 3), nn.ReLU(), nn.Conv2d(32, 64, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Dropout(0.25)]
    head = [nn.Linear(12544, 128), nn.ReLU(), nn.Dropout(0.5), nn.Linear(128, CLASSES)]
    return nn.Sequential(*features, nn.Flatten(), *head)


def conv_norm(depth: int, width: int, side: int = 3, stride: int = 1, groups: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(depth, width, side, stride, side // 2, groups=groups, bias=False), nn.BatchNorm2d(width)]


def pooled_head(depth: int) -> list[nn.Module]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(depth, CLASSES)]


class Residual(nn.Module):
    def __init__(self, branch: list[nn.Module], shortcut: list[nn.Module]) -> None:
        super().__init__()
        self.branch, self.shortcut = nn.Sequential(*branch), nn.Sequential(*shortcut)

    def forward(self, x: Tensor) -> Tensor:
        return self.branch(x) + self.shortcut(x)


def resnet18() -> nn.Module:
    layers, depth = [*conv_norm(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)], 64
    for width in np.repeat([64, 128, 256, 512], 2).tolist():
        stride = 1 if width == depth else 2
        branch = [*conv_norm(depth, width, 3, stride), nn.ReLU(), *conv_norm(width, width)]
        layers += [Residual(branch, conv_norm(depth, width, 1, 2) if stride == 2 else []), nn.ReLU()]
        depth = width
    return nn.Sequential(*layers, *pooled_head(depth))


def vgg11() -> nn.Module:
    layers, depth = [], 3
    for stage in [64], [128], [256, 256], [512, 512], [512, 512]:
        for width in stage:
            layers += [*conv_norm(depth, width), nn.ReLU(inplace=True)]
            depth = width
        layers.append(nn.MaxPool2d(2))
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(depth, CLASSES))


def mobilenet() -> nn.Module:
    """MobileNetV2 (Sandler et al. 2018), with the first strides left out as is usual for 32 × 32 images."""
    layers, depth = [*conv_norm(3, 32), nn.ReLU6(inplace=True)], 32
    for width, blocks, first_stride in zip(
        (16, 24, 32, 64, 96, 160, 320), (1, 2, 3, 4, 3, 3, 1), (1, 1, 2, 2, 1, 2, 1), strict=True
    ):
        for stride in [first_stride] + [1] * (blocks - 1):
            wide = depth if width == 16 else 6 * depth
            branch = [*conv_norm(depth, wide, 1), nn.ReLU6(inplace=True)] if wide > depth else []
            branch += [*conv_norm(wide, wide, 3, stride, wide), nn.ReLU6(inplace=True), *conv_norm(wide, width, 1)]
            layers += [Residual(branch, [])] if (stride, depth) == (1, width) else branch
            depth = width
    return nn.Sequential(*layers, *conv_norm(depth, 1280, 1), nn.ReLU6(inplace=True), *pooled_head(1280))


class UNet(nn.Module):
    def __init__(self, widths: tuple[int, ...] = (16, 32, 64, 128)) -> None:
        super().__init__()

        def twice(depth: int, width: int) -> nn.Module:
            return nn.Sequential(*conv_norm(depth, width), nn.ReLU(), *conv_norm(width, width), nn.ReLU())

        rising = list(itertools.pairwise(reversed(widths)))
        self.down = nn.ModuleList(itertools.starmap(twice, itertools.pairwise((3, *widths))))
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(depth, width, 2, 2) for depth, width in rising)
        self.up = nn.ModuleList(itertools.starmap(twice, rising))
        self.head = nn.Conv2d(widths[0], CLASSES, 1)

    def forward(self, x: Tensor) -> Tensor:
        skipped = []
        for level in self.down:
            x = level(nn.functional.max_pool2d(x, 2) if skipped else x)
            skipped.append(x)
        for enlarge, level, skip in zip(self.enlarge, self.up, skipped[-2::-1], strict=True):
            x = level(torch.cat([skip, enlarge(x)], 1))
        return self.head(x)


class Lstm(nn.Module):
    """The size of LEAF's Shakespeare model (Caldas et al. 2018)."""

    def __init__(self) -> None:
        super().__init__()
        self.letters, self.lstm = nn.Embedding(LETTERS, 8), nn.LSTM(8, 256, 2, batch_first=True)
        self.head = nn.Linear(256, CLASSES)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.lstm(self.letters(x))[0][:, -1])


class Transformer(nn.Module):
    def __init__(self, width: int = 128) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(WORDS, width), nn.Parameter(torch.zeros(64, width))
        layer = nn.TransformerEncoderLayer(width, 4, 4 * width, batch_first=True)
        self.encoder, self.head = nn.TransformerEncoder(layer, 3), nn.Linear(width, CLASSES)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.encoder(self.words(x) + self.places).mean(1))


class Workload(NamedTuple):
    model: Callable[[], nn.Module]
    clients: int
    samples: int  # of each client
    shape: tuple[int, ...] = (3, 32, 32)
    ids: int = 0  # the size of its vocabulary, if it reads text
    task: str = "classification"

    def draw(self, samples: int) -> tuple[np.ndarray, np.ndarray]:
        """The time of a step does not depend on what the samples show."""
        rng, shape = np.random.default_rng(samples), (samples, *self.shape)
        x = rng.integers(self.ids, size=shape) if self.ids else rng.standard_normal(shape, np.float32)
        return x, rng.integers(CLASSES, size=(samples, *self.shape[1:]) if self.task == "segmentation" else samples)


WORKLOADS = {
    "cnn": Workload(cnn, 50, 50),
    "resnet18": Workload(resnet18, 10, 200),
    "resnet18_alone": Workload(resnet18, 1, 500),
    "resnet18_crowd": Workload(resnet18, 100, 10),
    "vgg11": Workload(vgg11, 10, 50),
    "mobilenet": Workload(mobilenet, 10, 50),
    "unet": Workload(UNet, 10, 50, (3, 64, 64), task="segmentation"),
    "lstm": Workload(Lstm, 10, 100, (80,), LETTERS),
    "transformer": Workload(Transformer, 10, 100, (64,), WORDS),
}
