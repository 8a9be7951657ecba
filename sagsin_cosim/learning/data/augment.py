"""`train.augment`: random changes to the samples of each training batch. No sample's change depends on another."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sagsin_cosim.core.errors import InputError, nearest_hint
from sagsin_cosim.learning.data.features import has_channels_last
from sagsin_cosim.learning.data.samples import Samples
from sagsin_cosim.learning.process import seeded

# From a cohort's samples, their targets and which of them are no padding, all indexed by client and sample, and a
# stream for each client's job.
Augmentation = Callable[[Tensor, Tensor, np.ndarray, Sequence[np.random.Generator]], tuple[Tensor, Tensor]]

PADDING = 4  # pixels that `crop` adds on each side
_NAMES = ("crop", "flip")
_OFFSETS = 2 * PADDING + 1
_TRIALS = 8


def choose_augmentation(given: Any, x: Samples, y: Tensor) -> Augmentation | None:
    """`given` is `train.augment`, and `x` and `y` are the server's test set."""
    items = list(given) if isinstance(given, list | tuple) else [] if given is None else [given]
    if not items:
        return None
    sample, target = x[:1][0], y[0]
    steps: list[Augmentation] = []
    for place, item in enumerate(items):
        if callable(item):
            steps.append(_Own.fitted(item, sample, target))
        elif item not in _NAMES:
            raise InputError(f"train.augment: unknown '{item}'. {nearest_hint(str(item), _NAMES)}")
        elif item in items[:place]:
            raise InputError(f"train.augment: '{item}' is given twice.")
        elif steps and isinstance(steps[-1], _Moves):  # one pass does both, and their order makes no difference
            steps[-1] = replace(steps[-1], crops=True, flips=True)
        else:
            steps.append(_Moves.fitted(item, sample, target))
    return _Chain(tuple(steps))


@dataclass(frozen=True)
class _Chain:
    steps: tuple[Augmentation, ...]

    def __call__(
        self, x: Tensor, y: Tensor, real: np.ndarray, rngs: Sequence[np.random.Generator]
    ) -> tuple[Tensor, Tensor]:
        for step in self.steps:
            x, y = step(x, y, real, rngs)
        return x, y


def _draws(real: np.ndarray, rngs: Sequence[np.random.Generator], below: int) -> np.ndarray:
    """One for each sample. Padding takes none, so a client's draws are the same in any cohort."""
    draws = np.zeros(real.shape, np.int64)
    for row, own, rng in zip(draws, real, rngs, strict=True):
        row[own] = rng.integers(below, size=np.count_nonzero(own))
    return draws


def _height_axis(shape: Sequence[int]) -> int:
    """Of one image. Its width comes next."""
    return 0 if has_channels_last(tuple(shape)) else len(shape) - 2


@dataclass(frozen=True)
class _Moves:
    crops: bool
    flips: bool
    axis: int  # of a sample's height
    target_axis: int | None  # of a target's, if there is one for each pixel

    @staticmethod
    def fitted(name: str, sample: Tensor, target: Tensor) -> "_Moves":
        axis = _height_axis(sample.shape)
        size = sample.shape[axis : axis + 2]
        if sample.ndim not in (2, 3) or not sample.is_floating_point() or min(size) <= PADDING:
            raise InputError(
                f"train.augment: '{name}' needs images of more than {PADDING} pixels a side, and the model takes"
                f" {str(sample.dtype).removeprefix('torch.')} samples of shape {tuple(sample.shape)}."
            )
        fitting = [each for each in range(target.ndim - 1) if target.shape[each : each + 2] == size]
        if target.ndim > 1 and not fitting:
            raise InputError(
                f"train.augment: '{name}' cannot move targets of shape {tuple(target.shape)} with images of"
                f" {size[0]} × {size[1]} pixels."
            )
        return _Moves(name == "crop", name == "flip", axis, fitting[-1] if fitting else None)

    def __call__(
        self, x: Tensor, y: Tensor, real: np.ndarray, rngs: Sequence[np.random.Generator]
    ) -> tuple[Tensor, Tensor]:
        place, flipped = np.divmod(_draws(real, rngs, 2 * _OFFSETS**2).ravel(), 2)
        top, left = np.array(np.divmod(place, _OFFSETS))[..., None] - PADDING
        height, width = x.shape[2 + self.axis : 4 + self.axis]
        rows, columns = np.arange(height) + top * self.crops, np.arange(width) + left * self.crops
        if self.flips:
            columns = np.where(flipped[:, None], columns[:, ::-1], columns)
        # No label is right for a blank pixel, so images with masks are mirrored at their edges.
        mirrored = [
            np.minimum(abs(each), 2 * (side - 1) - abs(each)) for each, side in ((rows, height), (columns, width))
        ]
        pixels = torch.from_numpy(mirrored[0][:, :, None] * width + mirrored[1][:, None]).to(x.device).flatten(1)
        if self.target_axis is not None:
            return _picked(x, self.axis, pixels), _picked(y, self.target_axis, pixels)
        inside = (rows == mirrored[0])[:, :, None] & (columns == mirrored[1])[:, None]
        return _picked(x, self.axis, pixels, torch.from_numpy(inside).to(x.device, x.dtype)), y


def _picked(images: Tensor, axis: int, pixels: Tensor, kept: Tensor | None = None) -> Tensor:
    """`pixels` has a row for each image, with the place that each of its pixels comes from."""
    count, area = pixels.shape
    planes = images.reshape(count, images.shape[2 : 2 + axis].numel(), area, -1)
    if planes.shape[3] == 1:  # torch gathers faster along the last axis
        result = planes[..., 0].gather(2, pixels[:, None].expand(planes.shape[:3]))[..., None]
    else:
        result = planes.gather(2, pixels[:, None, :, None].expand(planes.shape))
    if kept is not None:
        result.mul_(kept.view(count, 1, area, 1))
    return result.view(images.shape)


@dataclass(frozen=True)
class _Own:
    """A user's transform. Each sample has a seed of its own, so what one draws cannot shift the draws of another."""

    transform: Callable[..., Any]
    takes_target: bool
    batched: bool  # it takes a batch, and so gets one of one sample

    @staticmethod
    def fitted(given: Callable[..., Any], sample: Tensor, target: Tensor) -> "_Own":
        transform = _made(given)
        own = _Own(transform, len(_required(transform)) == 2, bool(getattr(transform, "batched", False)))
        if target.ndim > 1 and not own.takes_target:
            raise InputError(
                "train.augment: the targets have a value for each pixel, and must move with their images. Give a"
                " function that takes an image and its target, and returns both."
            )
        try:
            first = own.changed(sample, target, 0)
        except InputError as error:
            try:
                first = (own := replace(own, batched=True)).changed(sample, target, 0)
            except InputError:
                raise error from error.__cause__
        trials = [own.changed(sample, target, seed)[0] for seed in [*range(_TRIALS)] * 2]
        if not torch.equal(first[0], trials[0]) or not all(map(torch.equal, trials, trials[_TRIALS:])):
            raise InputError(
                "train.augment: with the same sample and seed it gives another result, so the run could not be"
                " repeated. Draw from the global generator of torch, NumPy or Python."
            )
        if sample.min() < 0 and any(each.min() == 0 and 0 < each.max() <= 1 for each in trials):
            raise InputError(
                "train.augment: it cuts values to the range from 0 to 1, and the samples are scaled past that. Give"
                " it images in that range, as data.scaling=unit does."
            )
        return own

    def __call__(
        self, x: Tensor, y: Tensor, real: np.ndarray, rngs: Sequence[np.random.Generator]
    ) -> tuple[Tensor, Tensor]:
        seeds = _draws(real, rngs, 2**62)
        x, y = x.clone(), y.clone()
        for client, row in np.argwhere(real).tolist():
            x[client, row], y[client, row] = self.changed(x[client, row], y[client, row], int(seeds[client, row]))
        return x, y

    def changed(self, sample: Tensor, target: Tensor, seed: int) -> tuple[Tensor, Tensor]:
        given = [each[None].clone() if self.batched else each.clone() for each in (sample, target)]
        shapes = [tuple(each.shape) for each in given[: 1 + self.takes_target]]
        try:
            # A transform may draw on the CPU for a sample that lies on a GPU.
            with seeded(seed), seeded(seed, sample.device, ["torch"] * sample.is_cuda), torch.no_grad():
                result = self.transform(*given) if self.takes_target else (self.transform(given[0]),)
            results = [torch.as_tensor(each, device=sample.device) for each in result]
        except (MemoryError, torch.OutOfMemoryError):
            raise
        except Exception as error:
            raise InputError(
                f"train.augment: it fails on a tensor of shape {shapes[0]}: {type(error).__name__}: {error}"
            ) from error
        if (found := [tuple(each.shape) for each in results]) != shapes:
            raise InputError(f"train.augment: it must keep the shapes {shapes}, and gives {found}.")
        if any(new.is_floating_point() != old.is_floating_point() for new, old in zip(results, given, strict=False)):
            raise InputError("train.augment: it must not turn fractions into whole numbers, nor the other way round.")
        new_target = results[1].reshape(target.shape) if self.takes_target else target
        return results[0].reshape(sample.shape), new_target


def _made(given: Callable[..., Any]) -> Callable[..., Any]:
    """A `_target_` with its keys is the transform if it still needs a sample. Otherwise it makes one."""
    if not isinstance(given, functools.partial) or _required(given):
        return given
    try:
        with seeded(0):
            transform = given()
    except (TypeError, ValueError) as error:
        raise InputError(f"train.augment: {error}") from error
    if not callable(transform):
        raise InputError(f"train.augment._target_ must give something to call, not a {type(transform).__name__}.")
    return transform


def _required(transform: Callable[..., Any]) -> list[str]:
    """The arguments that a call must give."""
    try:
        parameters = inspect.signature(transform.forward if isinstance(transform, nn.Module) else transform).parameters
    except ValueError:  # torch's own functions show none
        return ["input"]
    positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    return [name for name, each in parameters.items() if each.kind in positional and each.default is each.empty]
