"""`data=folder`, `data=eurosat` and `data=cifar10`."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np

from sagsin_cosim.core.errors import InputError
from sagsin_cosim.core.keys import ProperShare, key
from sagsin_cosim.learning.data.downloads import fetch_archive
from sagsin_cosim.learning.data.features import IMAGENET, Colours, Features
from sagsin_cosim.learning.data.formats import MAX_VALUES
from sagsin_cosim.learning.data.images import cifar
from sagsin_cosim.learning.data.images.classes import Labelled, sort_images
from sagsin_cosim.learning.data.images.files import IMAGE_NAME, opened
from sagsin_cosim.learning.data.public import is_cifar10, is_eurosat
from sagsin_cosim.learning.data.sources import HELD_OUT, VALIDATION_HELP, held_out_rows, hold_out
from sagsin_cosim.learning.dataset import Dataset

MAX_PIXEL_BYTES = 4 * MAX_VALUES  # as much memory as the largest array of float32
MAX_SIDE = 4096

_ROOT_HELP = "A folder or an archive of it. `null`: downloaded"
_SIZE_HELP = "Pixels a side, or `[height, width]`. `null`: the images' usual size, up to 256"


@dataclass(frozen=True)
class ColourImages:
    colours: ClassVar[Colours] = IMAGENET
    validation: bool = key(False, VALIDATION_HELP)
    scaling: Literal["auto", "imagenet", "unit", "image"] = key(
        "auto", "By the set's or the model's constants; by ImageNet's; to run from 0 to 1; or by each image's own"
    )

    def scale(self, data: Dataset) -> Dataset:
        if self.scaling == "image":
            return data.scaled(Features.standardised, standardised=True)
        data.takes_model_scaling = self.scaling == "auto"
        return data.normalised(
            {"auto": self.colours, "imagenet": IMAGENET, "unit": Colours((0.0,), (1.0,))}[self.scaling]
        )


@dataclass(frozen=True)
class Cifar10(ColourImages):
    colours: ClassVar[Colours] = Colours((0.4914, 0.4822, 0.4465), (0.2470, 0.2435, 0.2616))
    root: str | None = key(None, _ROOT_HELP)

    def load(self) -> Dataset:
        batches = cifar.read_batches(fetch_archive("cifar10") if self.root is None else Path(self.root).expanduser())
        public = is_cifar10(batches)
        *train, test = batches
        arrays = [each for split in (train, [test]) for each in _pixels_and_labels(split)]
        del batches, train, test
        if self.validation:
            arrays = hold_out(arrays[0], arrays[1], HELD_OUT)
        data = self.scale(Dataset(arrays[0], arrays[1], arrays[2], arrays[3], notes={"classes": list(cifar.CLASSES)}))
        data.checksums_match = public
        return data


def _pixels_and_labels(batches: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    pixels = np.concatenate([batch[:, 1:] for batch in batches]).reshape(-1, *cifar.SHAPE)
    return pixels, np.concatenate([batch[:, 0] for batch in batches])


@dataclass(frozen=True)
class _ImageFiles(ColourImages):
    size: int | tuple[int, int] | None = key(None, _SIZE_HELP)

    def __post_init__(self) -> None:
        # Not in its type: msgspec crashes on a union of a bounded number and a pair.
        if self.size is not None and not 1 <= np.min(self.size) <= np.max(self.size) <= MAX_SIDE:
            raise InputError(f"data.size must be from 1 to {MAX_SIDE:,} pixels a side, not {self.size}.")

    def _read(self, root: Path, test_fraction: float, grey: bool, may_be_eurosat: bool) -> Dataset:
        from sagsin_cosim.learning.data.images import decoding  # Pillow is slow to import

        with opened(root, IMAGE_NAME) as files:
            names, splits = sort_images(root, files)
            train, test = self._train_and_test(root, splits, test_fraction)
            size = (self.size, self.size) if isinstance(self.size, int) else self.size
            size = size or decoding.usual_size(root, train.files)
            images = len(train.files) + len(test.files)
            if images * math.prod(size) * (1 if grey else 3) > MAX_PIXEL_BYTES:
                raise InputError(
                    f"data: {images:,} images of {size[0]} × {size[1]} pixels are past the limit of"
                    f" {MAX_PIXEL_BYTES:,} bytes. Lower data.size."
                )
            x_train, x_test = (decoding.decode(root, each.files, size, grey) for each in (train, test))
            public = may_be_eurosat and len(splits) == 1 and is_eurosat(root, *splits["train"])
        notes = {"classes": names, "image_size": list(size)}
        data = self.scale(Dataset(x_train, train.labels, x_test, test.labels, notes=notes))
        data.checksums_match = public
        return data

    def _train_and_test(self, root: Path, splits: dict[str, Labelled], fraction: float) -> tuple[Labelled, Labelled]:
        def split(whole: Labelled, share: float) -> tuple[Labelled, Labelled]:
            kept, held = held_out_rows(whole.labels, share)
            if not len(held):
                raise InputError(f"data.root: the {len(kept)} images in {root} are too few to hold out {share:.0%}.")
            return whole.rows(kept), whole.rows(held)

        train, scored = splits["train"], [splits[name] for name in ("test", "validation") if name in splits]
        if not scored:
            train, *scored = split(train, fraction)
        if not self.validation:
            return train, scored[0]
        return (train, scored[1]) if len(scored) > 1 else split(train, HELD_OUT)


@dataclass(frozen=True)
class Folder(_ImageFiles):
    root: str | None = key(None, "A folder of images for each class, or an archive of it. Required")
    test_fraction: ProperShare = key(HELD_OUT, "The part of each class to hold out, if there is no `test` or `val`")
    grey: bool = key(False, "One channel, in place of red, green and blue")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.root:
            raise InputError("data=folder needs data.root=FOLDER.")

    def load(self) -> Dataset:
        return self._read(Path(str(self.root)).expanduser(), self.test_fraction, self.grey, may_be_eurosat=False)


@dataclass(frozen=True)
class EuroSat(_ImageFiles):
    """Sentinel-2 images of land use, in their RGB edition (Helber et al. 2019). It has no test set of its own."""

    colours: ClassVar[Colours] = Colours((0.3444, 0.3803, 0.4078), (0.2027, 0.1369, 0.1156))
    root: str | None = key(None, _ROOT_HELP)

    def load(self) -> Dataset:
        root = fetch_archive("eurosat") if self.root is None else Path(self.root).expanduser()
        return self._read(root, HELD_OUT, grey=False, may_be_eurosat=True)
