"""From image files, in whatever form people save them, to bytes with their channels first."""

import contextlib
import io
import os
import statistics
import struct
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from sagsin_cosim.core.errors import InputError
from sagsin_cosim.learning.data.images.files import READ_ERRORS, File

Size = tuple[int, int]  # height and width

_LONGEST_USUAL_SIDE = 256
_SIZES_SEEN = 200
_FILES_A_TASK = 64
_MAX_THREADS = 8
_QUARTER_TURNS = (5, 6, 7, 8)  # of EXIF's orientations


def plain(image: Image.Image) -> Image.Image:
    """Upright, with 8 bits a channel, grey or RGB, and with white behind what is transparent."""
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode == "F" or image.mode.startswith("I"):  # Pillow's own conversion would clip these at 255
        values, white = np.asarray(image), 1 if image.mode == "F" else 65535
        if not (values.min() >= 0 and values.max() <= white):
            raise ValueError(f"its values are not between 0 and {white:,}. Give such data as an .npz")
        return Image.fromarray(np.rint(values * (255 / white)).astype(np.uint8))
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == mode else image.convert(mode)


def channels_first(image: Image.Image) -> np.ndarray:
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)


def usual_size(root: Path, files: Sequence[File]) -> Size:
    """The median height and width of a few of the images, shrunk if they are photos' sizes."""
    sizes = []
    for row in np.unique(np.linspace(0, len(files) - 1, _SIZES_SEEN, dtype=int)):
        with _reading(root, files[row]) as image:
            is_turned = image.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS
            # Pillow gives a TIFF's size as it is once upright.
            sizes.append(image.size if is_turned and image.format != "TIFF" else image.size[::-1])
    height, width = (statistics.median_low(sides) for sides in zip(*sizes, strict=True))
    share = min(1, _LONGEST_USUAL_SIDE / max(height, width))
    return max(1, round(height * share)), max(1, round(width * share))


def decode(root: Path, files: Sequence[File], size: Size, grey: bool) -> np.ndarray:
    """An image of another size is resized until it just covers `size`, and its middle is kept."""
    pixels = np.empty((len(files), 1 if grey else 3, *size), np.uint8)

    def fill(first: int) -> None:
        for row in range(first, min(first + _FILES_A_TASK, len(files))):
            with _reading(root, files[row]) as saved:
                saved.draft(None, (2 * max(size),) * 2)  # a large JPEG decodes faster at a half to an eighth
                image = plain(saved)
                if image.size != size[::-1]:
                    image = ImageOps.fit(image, size[::-1], Image.Resampling.BILINEAR)
                pixels[row] = channels_first(image.convert("L") if grey else image)

    pool = ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), _MAX_THREADS))
    try:
        list(pool.map(fill, range(0, len(files), _FILES_A_TASK)))
    finally:
        pool.shutdown(cancel_futures=True)
    return pixels


@contextlib.contextmanager
def _reading(root: Path, file: File) -> Iterator[Image.Image]:
    try:
        with Image.open(io.BytesIO(file.read())) as image:
            yield image
    except (*READ_ERRORS, ValueError, SyntaxError, struct.error, Image.DecompressionBombError) as error:
        unknown = isinstance(error, Image.UnidentifiedImageError)
        cause = "it is damaged, or in a format that Pillow does not read" if unknown else error
        raise InputError(f"data: cannot read the image {root.joinpath(*file.parts)}: {cause}.") from error
