"""The files of a data set, whether they lie in a folder or in an archive. Nothing is unpacked to disk."""

import contextlib
import functools
import lzma
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from sagsin_cosim.core.errors import InputError

MAX_FILES = 2_000_000
MAX_FILE_BYTES = 2**29
MAX_TAR_BYTES = 2**32  # of the files that are wanted, which are held at once: a tar can only be read in order
# Formats that Pillow lacks are listed too, so that such an image is named and not passed over.
IMAGE_NAME = re.compile(r".+\.(jpe?g|jpe|jfif|png|bmp|gif|tiff?|webp|p[bgpn]m|avif|jp2|hei[cf])", re.IGNORECASE)
CIFAR_NAME = re.compile(r"(data_batch_[1-5]|test_batch)(\.bin)?|cifar-10-(binary|python)\.tar(\.gz)?", re.IGNORECASE)
CIFAR_DEPTH = 2
READ_ERRORS = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError)
_SYSTEM_FOLDERS = {"__macosx", "__pycache__", "@eadir", "$recycle.bin"}


class File(NamedTuple):
    parts: tuple[str, ...]  # its path below the root
    read: Callable[[], bytes]


def walk(root: Path, name: re.Pattern[str], depth: int | None = None) -> Iterator[tuple[str, ...]]:
    """The paths below a folder of the files that have such a name, at most `depth` folders down."""

    def below(parts: tuple[str, ...], above: frozenset[str]) -> Iterator[tuple[str, ...]]:
        folder = os.path.realpath(root.joinpath(*parts))
        if folder in above:  # a link that leads back up
            return
        with os.scandir(folder) as listing:
            entries = sorted((entry.name, entry.is_dir()) for entry in listing if not _is_stray(entry.name))
        for entry, is_folder in entries:
            if is_folder and len(parts) != depth:
                yield from below((*parts, entry), above | {folder})
            elif not is_folder and name.fullmatch(entry):
                yield (*parts, entry)

    return below((), frozenset())


@contextlib.contextmanager
def opened(root: Path, name: re.Pattern[str], depth: int | None = None) -> Iterator[list[File]]:
    """The files that have such a name in a folder, a zip or a tar. Any thread may read them."""
    with contextlib.ExitStack() as stack:
        files: list[File] = []
        try:
            for file in _files(root, name, depth, stack):
                files.append(file)
                if len(files) > MAX_FILES:
                    raise InputError(f"data.root: {root} is past the limit of {MAX_FILES:,} files.")
        except InputError:
            raise
        except READ_ERRORS as error:
            raise InputError(f"data.root: cannot read {root}: {error}.") from error
        yield files


def _files(root: Path, name: re.Pattern[str], depth: int | None, stack: contextlib.ExitStack) -> Iterator[File]:
    def wanted(member: str) -> tuple[str, ...]:
        parts = tuple(part for part in PurePosixPath(member.replace("\\", "/")).parts if part != "/")
        return parts if parts and name.fullmatch(parts[-1]) and not any(map(_is_stray, parts)) else ()

    if root.is_dir():
        for parts in walk(root, name, depth):
            yield File(parts, functools.partial(_read_plain, os.sep.join((str(root), *parts))))  # noqa: PTH118, quicker
    elif not root.is_file():
        raise InputError(f"data.root: there is no folder or file {root}.")
    elif tarfile.is_tarfile(root):
        tar, total = stack.enter_context(tarfile.open(root)), 0  # noqa: SIM115, the stack closes it
        for member in tar:
            if (parts := wanted(member.name)) and member.isfile() and (content := tar.extractfile(member)):
                if (total := total + member.size) > MAX_TAR_BYTES:
                    raise InputError(f"data.root: {root} is past the limit of {MAX_TAR_BYTES:,} bytes. Unpack it.")
                yield File(parts, functools.partial(bytes, content.read()))
    elif zipfile.is_zipfile(root):
        archive = stack.enter_context(zipfile.ZipFile(root))
        for info in archive.infolist():
            if (parts := wanted(info.filename)) and not info.is_dir():
                yield File(parts, functools.partial(_read_zipped, archive, info))
    else:
        raise InputError(f"data.root: {root} is not a folder, nor a whole zip or tar archive.")


def _read_plain(path: str) -> bytes:
    _refuse_too_large(os.stat(path).st_size)  # noqa: PTH116
    with open(path, "rb") as file:  # noqa: PTH123
        return file.read()


def _read_zipped(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> bytes:
    _refuse_too_large(info.file_size)
    return archive.read(info)


def _refuse_too_large(size_bytes: int) -> None:
    if size_bytes > MAX_FILE_BYTES:
        raise OSError(f"it is past the limit of {MAX_FILE_BYTES:,} bytes")


def _is_stray(name: str) -> bool:
    return name.startswith(".") or name.lower() in _SYSTEM_FOLDERS
