"""A `torch.utils.data.Dataset`, read once into memory."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils import data as torch_data

from sagsin_cosim.core.errors import InputError
from sagsin_cosim.learning.data.features import IMAGENET
from sagsin_cosim.learning.data.formats import MAX_VALUES, ROLE_NAMES
from sagsin_cosim.learning.data.sources import HELD_OUT, hold_out
from sagsin_cosim.learning.dataset import Dataset
from sagsin_cosim.learning.process import next_draws, seeded

MAX_ITEMS = 5_000_000  # an iterable set may have no end


class _Read(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    are_images: bool  # they came as PIL images


def are_torch_sets(given: Any) -> bool:
    """Whether it is one, or a pair to train and to test on."""
    is_pair = isinstance(given, tuple | list) and len(given) == 2
    return all(isinstance(each, torch_data.Dataset) for each in (given if is_pair else [given]))


def read_torch_sets(given: Any) -> Dataset:
    """Draws from torch, to seed what the sets draw."""
    is_one = isinstance(given, torch_data.Dataset)
    sets = {"data": given} if is_one else {"data: the training set": given[0], "data: the test set": given[1]}
    seed = int(torch.randint(2**62, ()))
    with seeded(seed):
        untouched = next_draws()
    with seeded(seed):
        train, *test = [_read(name, each) for name, each in sets.items()]
        notes = {"random_transforms": "drawn once"} if next_draws() != untouched else {}
    arrays = [*train[:2], *test[0][:2]] if test else hold_out(train.x, train.y, HELD_OUT)
    if test and test[0].are_images != train.are_images:
        raise InputError("data: one set gives PIL images and the other numbers, so they would be scaled differently.")
    data = Dataset(arrays[0], arrays[1], arrays[2], arrays[3], notes=notes)
    data.takes_model_scaling = train.are_images
    return data.normalised(IMAGENET) if train.are_images else data


def _read(name: str, source: Any) -> _Read:
    from PIL import Image  # slow to import

    from sagsin_cosim.learning.data.images.decoding import channels_first, plain

    xs: list[np.ndarray] = []
    ys: list[np.ndarray] = []
    are_images = False
    items = _items(name, source)
    for number in itertools.count():
        try:
            if (item := next(items, items)) is items:
                break
            x, y = _pair(item)
            is_image = isinstance(x, Image.Image)
            x, y = channels_first(plain(x)) if is_image else _array(x), _array(y)
        except (InputError, MemoryError):
            raise
        except Exception as error:
            raise InputError(f"{name}: cannot read item {number}: {type(error).__name__}: {error}") from error
        if not number:
            are_images = is_image
        elif is_image != are_images:
            raise InputError(f"{name}: of items 0 and {number}, only one is a PIL image.")
        # Grey images may stand among coloured ones.
        elif x.shape[is_image:] != xs[0].shape[is_image:] or y.shape != ys[0].shape:
            raise InputError(
                f"{name}: item {number} has shapes {x.shape} and {y.shape}, and item 0 {xs[0].shape} and {ys[0].shape}."
                " Give them one size in the set's transform."
            )
        count = len(source) if not number and not isinstance(source, torch_data.IterableDataset) else number + 1
        if count > MAX_ITEMS or count * max(x.size, y.size) > MAX_VALUES:
            raise InputError(f"{name}: it is past the limit of {MAX_ITEMS:,} items or {MAX_VALUES:,} values.")
        xs.append(x)
        ys.append(y)
    if not xs:
        raise InputError(f"{name}: it has no items.")
    shape = max({x.shape for x in xs})
    return _Read(np.stack([x if x.shape == shape else np.broadcast_to(x, shape) for x in xs]), np.stack(ys), are_images)


def _items(name: str, source: Any) -> Iterator[Any]:
    if isinstance(source, torch_data.IterableDataset):
        return iter(source)
    if not hasattr(source, "__len__"):
        raise InputError(f"{name}: a torch Dataset needs __len__, unless it is an IterableDataset.")
    return map(source.__getitem__, range(len(source)))


def _pair(item: Any) -> tuple[Any, Any]:
    if isinstance(item, Mapping):
        x, y, masks = (
            [item[key] for key in item if str(key).lower() in names] for names in (*ROLE_NAMES.values(), {"mask"})
        )
        if len(x) == len(y or masks) == 1:
            return x[0], (y or masks)[0]
        raise ValueError(f"it must have one key like 'image' and one like 'label', and has {list(item)}")
    if not isinstance(item, tuple | list) or len(item) != 2:
        found = f"{len(item)} parts" if isinstance(item, tuple | list) else f"a {type(item).__name__}"
        raise ValueError(f"it must be a sample and its label, not {found}")
    return item[0], item[1]


def _array(value: Any) -> np.ndarray:
    """A copy, since a set may fill one buffer again and again."""
    if isinstance(value, torch.Tensor):
        value = (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)
    array = np.array(value)
    if array.dtype.hasobject:
        raise ValueError(f"a {type(value).__name__} is not an array of numbers")
    return array
