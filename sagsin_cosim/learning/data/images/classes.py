"""Which class and which split each image is in, by the folders above it."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sagsin_cosim.core.errors import InputError, nearest_hint, some
from sagsin_cosim.learning.data.images.files import File

_SPLITS = {
    "train": ("train", "training"),
    "test": ("test", "testing"),
    "validation": ("val", "valid", "validation"),
}


class Labelled(NamedTuple):
    files: list[File]
    labels: np.ndarray

    def rows(self, rows: np.ndarray) -> "Labelled":
        return Labelled([self.files[row] for row in rows], self.labels[rows])


class _Folder(NamedTuple):
    parts: tuple[str, ...]
    files: list[File]  # at any depth below it

    def subfolders(self) -> dict[str, "_Folder"]:
        """Those with images, in order, by a name that ignores letter case and how accents are encoded."""
        depth, by_name = len(self.parts), defaultdict(list)
        for file in self.files:
            if len(file.parts) > depth + 1:
                by_name[file.parts[depth]].append(file)
        found: dict[str, _Folder] = {}
        for name in sorted(by_name, key=_natural):
            folder = _Folder((*self.parts, name), by_name[name])
            if (first := found.setdefault(_folded(name), folder)) is not folder:
                raise InputError(f"data.root: {Path(*first.parts)} and {Path(*folder.parts)} differ only in spelling.")
        return found


def sort_images(root: Path, files: list[File]) -> tuple[list[str], dict[str, Labelled]]:
    """The names of the classes, and the images of `train` and of any `test` and `validation`."""
    if not files:
        raise InputError(f"data.root: {root} holds no images.")
    splits = _splits(root, _Folder((), files))
    classes = splits["train"].subfolders()
    if len(classes) < 2:
        raise InputError(
            f"data.root: {root.joinpath(*splits['train'].parts)} needs a folder of images for each class, and at least"
            f" two classes. It has {len(classes)}."
        )
    names = [unicodedata.normalize("NFC", folder.parts[-1]) for folder in classes.values()]
    return names, {split: _labelled(root, folder, list(classes)) for split, folder in splits.items()}


def _splits(root: Path, top: _Folder) -> dict[str, _Folder]:
    inside = top.subfolders()
    found = {split: [inside[name] for name in names if name in inside] for split, names in _SPLITS.items()}
    if len(inside) == 1 and not found["train"] and (only := next(iter(inside.values()))).subfolders():
        return _splits(root, only)  # as archives unpack
    if twins := next((folders for folders in found.values() if len(folders) > 1), None):
        raise InputError(f"data.root: {root} has both {_names(twins)}. Which is meant?")
    splits = {split: folders[0] for split, folders in found.items() if folders}
    others = [folder for folder in inside.values() if folder not in splits.values()]
    if "train" in splits and (len(splits) > 1 or not others):
        return splits
    # A folder that has its images right in it is a class, even if it is called `train`.
    if nested := [folder for folder in splits.values() if folder.subfolders()]:
        raise InputError(
            f"data.root: {root} has {_names(nested)} beside {_names(others) or 'no train'}. Either its folders are"
            " called train and test, or each is a class."
        )
    return {"train": top}


def _labelled(root: Path, split: _Folder, classes: list[str]) -> Labelled:
    numbers = {name: number for number, name in enumerate(classes)}
    files: list[File] = []
    labels: list[int] = []
    for name, folder in split.subfolders().items():
        if name not in numbers:
            place = root.joinpath(*folder.parts)
            raise InputError(f"data.root: {place} is not a class of the training set. {nearest_hint(name, classes)}")
        files += sorted(folder.files, key=lambda file: (_folded("/".join(file.parts)), file.parts))
        labels += [numbers[name]] * len(folder.files)
    if not files:
        raise InputError(f"data.root: the images in {root.joinpath(*split.parts)} are in no folder of a class.")
    return Labelled(files, np.array(labels))


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _natural(name: str) -> list[str | int]:
    """Puts `2` before `10`."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d+)", _folded(name)))]


def _names(folders: Iterable[_Folder]) -> str:
    return some([f"'{folder.parts[-1]}'" for folder in folders])
