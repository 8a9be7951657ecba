"""Reads CIFAR-10 (Krizhevsky 2009), in its binary or its Python edition."""

import io
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from sagsin_cosim.core.errors import InputError
from sagsin_cosim.learning.data.images.files import CIFAR_DEPTH, CIFAR_NAME, READ_ERRORS, File, opened

CLASSES = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]
SHAPE = (3, 32, 32)
_RECORD_BYTES = 3073  # a label, then the pixels
_BATCHES = [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]


def read_batches(root: Path) -> list[np.ndarray]:
    """The five training batches and the test batch, each as the binary edition has it: a row a record."""
    with opened(root, CIFAR_NAME, CIFAR_DEPTH) as files:
        # The binary edition first, and then the one that lies highest.
        files.sort(key=lambda file: ("bin" not in file.parts[-1].lower(), len(file.parts), file.parts))
        loose = [file for file in files if "batch" in file.parts[-1].lower()]
        if not loose and files and root.is_dir():
            return read_batches(root.joinpath(*files[0].parts))
        beside = [file for file in reversed(loose) if file.parts[:-1] == loose[0].parts[:-1]]
        by_name = {file.parts[-1].lower().removesuffix(".bin"): file for file in beside}
        if missing := [name for name in _BATCHES if name not in by_name]:
            place = root.joinpath(*loose[0].parts[:-1]) if loose else root
            raise InputError(f"data.root: {place} holds no {missing[0]}.bin of CIFAR-10.")
        return [_records(root, by_name[name]) for name in _BATCHES]


def _records(root: Path, file: File) -> np.ndarray:
    try:
        content = file.read()
        flat = np.frombuffer(content, np.uint8) if file.parts[-1].lower().endswith(".bin") else _unpickled(content)
        if not flat.size or flat.size % _RECORD_BYTES:
            raise ValueError(f"it is cut short, or its records are not of {_RECORD_BYTES:,} bytes")
        if flat[::_RECORD_BYTES].max() >= len(CLASSES):
            raise ValueError(f"it has labels past {len(CLASSES) - 1}")
    except (*READ_ERRORS, ValueError) as error:
        raise InputError(f"Cannot read {root.joinpath(*file.parts)}: {error}.") from error
    return flat.reshape(-1, _RECORD_BYTES)


class _Inert:
    """Stands in for every class and function that a pickle names, and only keeps what it is given."""

    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _InertUnpickler(pickle.Unpickler):
    """It imports nothing and so runs nothing, whatever the file asks for."""

    def find_class(self, module: str, name: str) -> Any:
        return type("Inert", (_Inert,), {})  # a new one, as a pickle can set its attributes


def _unpickled(content: bytes) -> np.ndarray:
    try:
        batch = _InertUnpickler(io.BytesIO(content), encoding="bytes").load()
        labels, (_, shape, _, is_fortran, pixels) = np.array(batch[b"labels"], np.uint8), batch[b"data"].state
        rows = np.frombuffer(pixels, np.uint8).reshape(shape, order="F" if is_fortran else "C")
        return np.column_stack([labels, rows.reshape(len(labels), _RECORD_BYTES - 1)]).ravel()
    except Exception as error:  # a damaged pickle may raise anything
        raise ValueError("it is not a whole batch of the Python edition. Use the binary edition") from error
