"""MNIST-M (Ganin et al. 2016): digits blended into colour photos, paired with the plain digits that they came from."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import torch
from msgspec import Meta

from sagsin_cosim.core.errors import InputError
from sagsin_cosim.core.keys import key
from sagsin_cosim.learning.data.features import Features
from sagsin_cosim.learning.data.public import is_public_file
from sagsin_cosim.learning.data.sources import HELD_OUT, VALIDATION_HELP, Mnist, Mnist5k, hold_out, package_folder
from sagsin_cosim.learning.dataset import Dataset

_SIDE = 28
_MAX_PHOTO_SIDE = 1024  # larger photos are shrunk, so that a patch shows texture and memory stays bounded
_PHOTO_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff"}


@dataclass(frozen=True)
class MnistM:
    """Clients hold plain digits, and MNIST-M as their last `fraction`. The test set is MNIST-M."""

    fraction: Annotated[float, Meta(ge=0, le=1)] = key(0.2, "The last part of each client's samples that is MNIST-M")
    side: Annotated[int, Meta(ge=1, le=_SIDE)] = key(_SIDE, "Pixels a side. Fewer smooth the photos' texture away")
    digits: Literal["mnist5k", "mnist"] = key("mnist5k", "`mnist` takes all of MNIST, which allows 75 clients of 800")
    digits_root: str | None = key(None, "A folder of MNIST's IDX files, instead of the download")
    photos: str | None = key(None, "A folder of photos. Those past 1,024 pixels a side are shrunk")
    root: str | None = key(None, "A copy of the published MNIST-M, instead of blending")
    validation: bool = key(False, VALIDATION_HELP)

    def __post_init__(self) -> None:
        if self.root is not None and self.photos is not None:
            raise InputError("data.photos builds MNIST-M and data.root reads it. Set only one.")

    def load(self) -> Dataset:
        full = self.digits == "mnist" or self.digits_root is not None or self.root is not None
        digits = Mnist(root=self.digits_root) if full else Mnist5k()
        plain, y_train, plain_test, y_test = arrays = digits.read()
        if plain.shape[1:] != (_SIDE, _SIDE):
            raise InputError(f"data.digits_root: the digits must be {_SIDE} × {_SIDE}, not {plain.shape[1:]}.")
        notes: dict[str, object]
        if self.root is None:
            photos = _find_photos(self.photos)
            blended = blend(np.concatenate([plain, plain_test]), photos)
            shifted, x_test = blended[: len(plain)], blended[len(plain) :]
            public = all(map(is_public_file, photos)) and digits.is_public(arrays)
            # The names of a user's own photos may be as private as what they show.
            folder = self.photos or f"scikit-learn's samples: {', '.join(photo.name for photo in photos)}"
            notes = {"mnist_m_photos": f"{len(photos)} from {folder}"}
        else:
            rows, shifted = _read_published(Path(self.root).expanduser(), "train", y_train)
            test_rows, x_test = _read_published(Path(self.root).expanduser(), "test", y_test)
            plain, y_train, y_test = plain[rows], y_train[rows], y_test[test_rows]
            public, notes = False, {"mnist_m_root": self.root}
        if self.validation:
            rows, y_train, test_rows, y_test = hold_out(np.arange(len(plain)), y_train, HELD_OUT)
            plain, shifted, x_test = plain[rows], shifted[rows], shifted[test_rows]
        grey = self._inputs(plain[:, None])
        x_train = replace(grey, values=grey.values.repeat(3, axis=1))
        data = Dataset(x_train, y_train, self._inputs(x_test), y_test, self._inputs(shifted), self.fraction, notes)
        data.checksums_match, data.takes_model_scaling = public, True
        return data

    def _inputs(self, images: np.ndarray) -> Features:
        if self.side != _SIDE:
            pixels = torch.from_numpy(images.astype(np.float32))
            images = torch.nn.functional.interpolate(pixels, self.side, mode="bilinear", antialias=True).numpy()
        return Features.of("the digits", images).standardised()


def blend(digits: np.ndarray, photos: list[Path]) -> np.ndarray:
    """|photo patch − digit| in each channel. The patches ignore the run's seed, so all runs share one data set."""
    rng = np.random.default_rng(0)
    choices = rng.integers(len(photos), size=len(digits))
    blended = np.empty((len(digits), 3, _SIDE, _SIDE), np.uint8)
    for choice in np.unique(choices):
        photo = _read_image(photos[choice])
        patches = np.lib.stride_tricks.sliding_window_view(photo, (_SIDE, _SIDE), axis=(0, 1))
        rows = np.flatnonzero(choices == choice)
        top, left = rng.integers(patches.shape[:2], size=(len(rows), 2)).T
        blended[rows] = np.abs(patches[top, left].astype(np.int16) - digits[rows, None])
    return blended


def _find_photos(folder: str | None) -> list[Path]:
    root = package_folder("sklearn") / "datasets/images" if folder is None else Path(folder).expanduser()
    photos = sorted(p for p in root.rglob("*") if p.suffix.lower() in _PHOTO_SUFFIXES and not p.name.startswith("."))
    if not photos:
        raise InputError(f"data.photos: {root} holds no photos ({', '.join(sorted(_PHOTO_SUFFIXES))}).")
    return photos


def _read_image(path: Path) -> np.ndarray:
    from PIL import Image  # slow to import, and most runs read no photo

    try:
        with Image.open(path) as image:
            image.thumbnail((_MAX_PHOTO_SIDE, _MAX_PHOTO_SIDE))
            pixels = np.asarray(image.convert("RGB"))
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"Cannot read {path}: {error}") from error
    if min(pixels.shape[:2]) < _SIDE:
        raise InputError(f"{path} is smaller than {_SIDE} × {_SIDE} pixels.")
    return pixels


def _read_published(root: Path, split: str, mnist_labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The MNIST row behind each image of the published set, which is its file's number, and the images' centres."""
    listing = next(root.glob(f"**/mnist_m_{split}_labels.txt"), None)
    if listing is None:
        raise InputError(f"data.root: {root} holds no mnist_m_{split}_labels.txt.")
    try:
        names, labels = np.loadtxt(listing, str, encoding="utf-8-sig", ndmin=2).T
        rows = np.array([int(Path(name).stem) for name in names])
        paired = len(set(rows)) == len(rows) and np.array_equal(mnist_labels[rows], labels.astype(int))
    except (ValueError, IndexError) as error:
        raise InputError(f"{listing}: each line must be like '00000012.png 3', with a row of MNIST: {error}") from error
    if not paired:
        raise InputError(f"{listing}: its labels are not MNIST's, so a digit might be used in both of its forms.")
    images = np.empty((len(rows), 3, _SIDE, _SIDE), np.uint8)
    for image, name in zip(images, names, strict=True):
        pixels = _read_image(listing.parent / f"mnist_m_{split}" / name)
        top, left = ((side - _SIDE) // 2 for side in pixels.shape[:2])
        image[:] = pixels[top : top + _SIDE, left : left + _SIDE].transpose(2, 0, 1)
    return rows, images
