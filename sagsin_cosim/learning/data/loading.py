"""From a `data` choice to the samples that a run holds."""

import hashlib
from typing import Any, NamedTuple

import numpy as np
import torch

from sagsin_cosim.core.errors import InputError
from sagsin_cosim.learning.data.mnist_m import MnistM
from sagsin_cosim.learning.data.samples import Samples
from sagsin_cosim.learning.data.sources import FashionMnist, Mnist, Mnist5k
from sagsin_cosim.learning.dataset import Dataset
from sagsin_cosim.learning.models.inputs import InputForm


class Loaded(NamedTuple):
    dataset: Dataset
    is_public: bool  # a built-in set with the published checksums
    digest: str | None  # SHA-256 of the samples, if a user's own code gave them


class Held(NamedTuple):
    train: Samples
    test: Samples
    notes: dict[str, Any]  # for summary.json


def load(data: Any) -> Loaded:
    dataset = data.load() if hasattr(data, "load") else data
    if not isinstance(dataset, Dataset):
        expected = "a sagsin_cosim.learning.dataset.Dataset, or an object whose load() returns one"
        raise InputError(f"data._target_ must give {expected}, not a {type(dataset).__name__}.")
    # A subclass, or a function that returns a built-in's Dataset, may have put anything into it.
    public = type(data) in (Mnist5k, Mnist, FashionMnist, MnistM) and dataset.checksums_match
    built_in = type(data).__module__.startswith("sagsin_cosim.learning.data.")
    return Loaded(dataset, public, None if built_in else _digest(dataset))


def hold(dataset: Dataset, form: InputForm, shards: list[np.ndarray]) -> Held:
    """On the CPU, for a module that takes its samples in this form, and clients that train on these rows."""
    dataset = dataset.for_model(form.reads_ids)
    train, test = (Samples(torch.from_numpy(x).to(form.dtype)) for x in (dataset.gather(shards), dataset.x_test))
    return Held(train, test, dataset.notes | ({"rounded_to_float32": True} if form.rounds else {}))


def _digest(dataset: Dataset) -> str:
    digest = hashlib.sha256()
    for array in dataset.x_train, dataset.y_train, dataset.x_test, dataset.y_test, dataset.x_shifted:
        if array is not None:
            digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
