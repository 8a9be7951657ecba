"""Small versions of what researchers train, and torch's own optimisers to train them with."""

import functools

import numpy as np
import torch
from learning.small import CLASSES, assert_reaches, batches_of, module_at, small_learner, updates_of
from torch import nn
from torch.nn import functional

from sagsin_cosim.learning.dataset import Dataset
from sagsin_cosim.learning.learner import Job
from sagsin_cosim.learning.optimizers import Adam, FromTorch, Sgd
from sagsin_cosim.learning.settings import TrainSettings

IMAGE, SERIES, WORDS = (3, 8, 8), (3, 12), 20


class Block(nn.Module):
    def __init__(self, depth, width, stride, norm):
        super().__init__()
        self.first, self.second = nn.Conv2d(depth, width, 3, stride, 1, bias=False), nn.Conv2d(width, width, 3, 1, 1)
        self.norm, self.skip = norm(width), nn.Conv2d(depth, width, 1, stride)

    def forward(self, x):
        out = self.second(functional.silu(self.norm(self.first(x)), inplace=True))
        out += self.skip(x)
        return out.tanh()


def residual(norm=lambda width: nn.GroupNorm(2, width)):
    """Its last maps are 2 × 2 and 1 × 1, where most taps see only padding."""
    blocks = [Block(*sizes, norm) for sizes in ((3, 32, 1), (32, 32, 2), (32, 8, 2), (8, 8, 2))]
    return nn.Sequential(*blocks, nn.Flatten(), nn.Linear(8, CLASSES))


class Pooled(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(3, 6, 3, padding="same"), nn.Conv2d(6, 6, 3, padding=1, groups=3)
        self.unused, self.head = nn.Conv2d(2, 2, 3), nn.Linear(6 * 4, CLASSES)

    def forward(self, x):
        x = functional.max_pool2d(self.first(x).relu(), 2)
        x = functional.max_pool2d(functional.relu(self.second(x), inplace=True), 3, 2, 1)
        return self.head(x.view(x.size(0), -1))


class Dense(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Conv2d(3 + 2 * i, 2, 3, padding=1) for i in range(3))
        self.up, self.head = nn.ConvTranspose2d(9, 4, 2, 2), nn.Linear(4, CLASSES)

    def forward(self, x):
        features = [x]
        for layer in self.layers:
            features.append(layer(torch.cat(features, 1)).tanh())
        return self.head(self.up(torch.cat(features, 1)).tanh().mean((2, 3)))


def series():
    first = [nn.Conv1d(3, 6, 5, padding=2, bias=False), nn.GroupNorm(2, 6), nn.ReLU(), nn.MaxPool1d(3, ceil_mode=True)]
    last = [nn.Conv1d(6, 4, 3, 4), nn.Tanh(), nn.Conv1d(4, 4, 5, padding=2), nn.Flatten(), nn.Linear(4, CLASSES)]
    return nn.Sequential(*first, *last)


class Text(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.summary = nn.Embedding(WORDS, 8, padding_idx=0), nn.Parameter(torch.randn(1, 1, 8))
        self.ask, self.lstm = nn.Linear(8, 8), nn.LSTM(8, 8, batch_first=True)
        self.layer, self.head = nn.TransformerEncoderLayer(8, 2, 16, 0.0, "gelu", batch_first=True), nn.Linear(8, 3)

    def forward(self, x):
        steps = torch.cat([self.ask(self.summary).expand(len(x), -1, -1), self.lstm(self.words(x))[0]], 1)
        return self.head(self.layer(steps, nn.Transformer.generate_square_subsequent_mask(steps.shape[1]))[:, -1])


def normed_series():
    blocks = [[nn.Conv1d(depth, 8, 3, 2), nn.BatchNorm1d(8), nn.ReLU6(inplace=True)] for depth in (3, 8)]
    return nn.Sequential(nn.BatchNorm1d(3), *blocks[0], *blocks[1], nn.Flatten(), nn.Linear(16, CLASSES))


def unbiased():
    """Its biases start at zero."""
    net = nn.Sequential(
        nn.Conv2d(3, 32, 3), nn.ReLU(), nn.Conv2d(32, 32, 3), nn.ReLU(), nn.Flatten(), nn.Linear(512, CLASSES)
    )
    nn.init.zeros_(net[2].bias)
    return net


def fine_tuned():
    net = residual()
    net[:3].requires_grad_(False)[0].requires_grad_()
    return net


ARCHITECTURES = {
    "residual": (residual, IMAGE),
    "batch norm": (lambda: nn.Sequential(*residual(nn.BatchNorm2d)[:3], nn.Flatten(), nn.Linear(32, CLASSES)), IMAGE),
    "fine-tuned": (fine_tuned, IMAGE),
    "pooled": (Pooled, IMAGE),
    "dense": (Dense, IMAGE),
    "series": (series, SERIES),
    "normed series": (normed_series, SERIES),
    "unbiased": (unbiased, IMAGE),
    "text": (Text, None),
}


def _pair(ours, torchs, **keys):
    return ours(**keys), functools.partial(torchs, **keys)


OPTIMISERS = {
    "plain": _pair(Sgd, torch.optim.SGD),
    "decay": _pair(Sgd, torch.optim.SGD, weight_decay=0.1),
    "momentum": _pair(Sgd, torch.optim.SGD, momentum=0.9, weight_decay=0.1),
    "nesterov": _pair(Sgd, torch.optim.SGD, momentum=0.8, nesterov=True),
    # A large eps, since Adam makes a step of the rounding in a gradient that should be 0.
    "adam": _pair(Adam, torch.optim.AdamW, betas=(0.8, 0.9), eps=1e-2, weight_decay=0.3),
    "own": (FromTorch(rms := functools.partial(torch.optim.RMSprop, eps=0.1, weight_decay=0.1)), rms),
}


def learner_for(name, *sizes, **changes):
    build, shape = ARCHITECTURES[name] if isinstance(name, str) else name
    rng, rows = np.random.default_rng(0), sum(sizes) + 9
    x = rng.integers(WORDS, size=(rows, 5)) if shape is None else rng.standard_normal((rows, *shape))
    y = np.arange(rows) % CLASSES
    given = {"data": Dataset(x[9:], y[9:], x[:9], y[:9]), "train": TrainSettings(2, 5, 0.03)} | changes
    return small_learner(*sizes, model=functools.partial(build), **given)


def plainly_trained(learner, job, optimiser_of, lr=0.03, mu=0.0, clip=None):
    module = module_at(learner, job.start)
    parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
    start, optimiser = [parameter.detach().clone() for parameter in parameters], optimiser_of(parameters, lr=lr)
    for ((x, y),) in batches_of(learner, job):
        optimiser.zero_grad()
        if clip is None:
            functional.cross_entropy(module(x), y).backward()
        for i in range(len(x) if clip else 0):
            each = torch.autograd.grad(
                functional.cross_entropy(module(x[i, None]), y[i, None]), parameters, allow_unused=True
            )
            norm = sum(gradient.square().sum() for gradient in each if gradient is not None).sqrt()
            used = [(parameter, g) for parameter, g in zip(parameters, each, strict=True) if g is not None]
            sum((parameter * g).sum() * min(1, clip / norm) / len(x) for parameter, g in used).backward()
        if mu:
            sum(mu / 2 * (now - then).square().sum() for now, then in zip(parameters, start, strict=True)).backward()
        optimiser.step()
    return module


def assert_trains_plainly(learner, *how, **keys):
    """Returns the last client's model, and the plain loop's."""
    for client, update in enumerate(updates_of(learner)):
        job = Job(client, learner.initial(), 0)
        assert_reaches(learner, job.start + update, module := plainly_trained(learner, job, *how, **keys))
    return job.start + update, module
