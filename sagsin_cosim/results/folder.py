"""The writer of a run's folder. It loads pandas only once the report is due."""

import dataclasses
import json
import os
import platform
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
import safetensors.numpy
import yaml
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from sagsin_cosim.errors import InputError, SagsinError
from sagsin_cosim.results import layout
from sagsin_cosim.results.cells import cell, column_names, csv_bytes, record_cells
from sagsin_cosim.results.files import replace_bytes, replacing, sync, writing
from sagsin_cosim.results.records import ClientRecord, RoundRecord, Summary, TransferRecord

Arrays = Mapping[str, NDArray[Any]]

_STATE_KEY = "__state__"
_RECORDED_PACKAGES = ("torch", "numpy", "scipy", "sgp4", "dp_accounting")


@dataclass(frozen=True)
class Checkpoint:
    arrays: dict[str, NDArray[Any]]
    state: Any


class RunFolder:
    """The one writer of a folder: it holds a lock until it is closed, or its process dies."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._sizes_when_new: dict[str, int] | None = None
        self._lock = FileLock(self.path / ".lock", blocking=False, thread_local=False)
        try:
            with writing(self.path):
                self._lock.acquire()
        except SagsinError as error:
            if isinstance(error.__cause__, Timeout):
                raise InputError(f"Another run is writing to {self.path} right now.") from None
            raise

    @classmethod
    def create(cls, path: Path, config: Mapping[str, Any]) -> Self:
        """Start a run in a folder that holds no results. `config` is the resolved config, as plain data."""
        with writing(path):
            path.mkdir(parents=True, exist_ok=True)
        folder = cls(path)
        try:
            folder._refuse_to_overwrite(config)
            folder.write_config(config)
            replace_bytes(path / layout.MARKER, _json_bytes({"format": layout.FORMAT}))
            folder._cut_back({})
            folder._sizes_when_new = folder._sizes()
        except BaseException:
            folder.close()
            raise
        return folder

    @classmethod
    def reopen(cls, path: Path) -> Self:
        """Lock an earlier run's folder. Nothing in it changes before `restore`, so compare `config` first."""
        layout.check_format(path)
        return cls(path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _type: object, error: object, _traceback: object) -> None:
        if isinstance(error, InputError) and self._sizes_when_new == self._sizes():
            # Bad input that came to light before any result: the corrected command may use the same folder.
            for name in (layout.MARKER, layout.CONFIG, *layout.GROWING):
                (self.path / name).unlink(missing_ok=True)
        self.close()

    def close(self) -> None:
        self._lock.release()

    @property
    def config(self) -> dict[str, Any]:
        return layout.read_config(self.path)

    def write_config(self, config: Mapping[str, Any]) -> None:
        replace_bytes(self.path / layout.CONFIG, _yaml_bytes(config))

    def note_inputs(self, digests: Mapping[str, str]) -> None:
        """Record the files that the run reads or, once it has results that came from them, refuse changed ones."""
        marker = layout.read_json(self.path / layout.MARKER)
        if not layout.is_finished(self.path) and not (self.path / layout.CHECKPOINT).exists():
            replace_bytes(self.path / layout.MARKER, _json_bytes({**marker, "inputs": digests}))
        elif changed := [
            name for name, before in marker.get("inputs", {}).items() if digests.get(name, before) != before
        ]:
            raise InputError(
                f"{', '.join(changed)} changed after the run in {self.path} read it. Put it back, or use a new folder."
            )

    def append_transfers(self, transfers: Iterable[TransferRecord]) -> None:
        self._append(layout.TRANSFERS, csv_bytes(record_cells(TransferRecord, transfers)))

    def append_round(self, record: RoundRecord) -> None:
        (cells,) = record_cells(RoundRecord, [record])
        rows = [[*cells, *map(cell, record.metrics.values())]]
        if self._size(layout.ROUNDS) == 0:
            rows.insert(0, [*column_names(RoundRecord), *map(cell, record.metrics)])
        self._append(layout.ROUNDS, csv_bytes(rows))

    def save_checkpoint(self, arrays: Arrays, state: Any) -> None:
        """Replace the checkpoint atomically, with how far the tables have got. `state` is JSON data, NaN allowed."""
        for name in layout.GROWING:
            sync(self.path / name)
        text = json.dumps({"state": state, "sizes": self._sizes()})
        self._write_arrays(layout.CHECKPOINT, {**arrays, _STATE_KEY: np.frombuffer(text.encode(), np.uint8)})

    def read_checkpoint(self) -> Checkpoint | None:
        if not (self.path / layout.CHECKPOINT).exists():
            return None
        with self._checkpoint() as (file, saved):
            names = file.keys()
            return Checkpoint({name: file.get_tensor(name) for name in names if name != _STATE_KEY}, saved["state"])

    def restore(self) -> None:
        """Put the folder back as it was at the last checkpoint, or at the start if there is none."""
        sizes = {}
        if (self.path / layout.CHECKPOINT).exists():
            with self._checkpoint() as (_, saved):
                sizes = saved["sizes"]
        self._cut_back(sizes)

    def write_model(self, arrays: Arrays) -> None:
        self._write_arrays(layout.MODEL, arrays)

    def write_clients(self, clients: Iterable[ClientRecord]) -> None:
        self.write_table(layout.CLIENTS, ClientRecord, clients)

    def write_table(self, name: str, record_type: type, records: Iterable[Any]) -> None:
        replace_bytes(
            self.path / name, csv_bytes([column_names(record_type)]) + csv_bytes(record_cells(record_type, records))
        )

    def finish(self, summary: Summary) -> None:
        """Write report.html and then summary.json, which marks the run as finished. Close the network first."""
        from sagsin_cosim.results.html import write_html
        from sagsin_cosim.results.reader import RunData
        from sagsin_cosim.results.run_report import run_page

        if self._size(layout.ROUNDS) == 0:
            self._append(layout.ROUNDS, csv_bytes([column_names(RoundRecord)]))
        text = _json_bytes({"format": layout.FORMAT, **dataclasses.asdict(summary), "versions": _versions()})
        try:
            write_html(run_page(RunData(self.path, summary=json.loads(text))), self.path / layout.REPORT)
        except (ValueError, LookupError, TypeError):  # data that the report cannot draw must not cost the run
            replace_bytes(self.path / layout.SUMMARY, text)
            raise
        replace_bytes(self.path / layout.SUMMARY, text)

    @contextmanager
    def _checkpoint(self) -> Iterator[tuple[Any, dict[str, Any]]]:
        path = self.path / layout.CHECKPOINT
        try:
            with safetensors.safe_open(path, "numpy") as file:
                yield file, json.loads(file.get_tensor(_STATE_KEY).tobytes())
        except (safetensors.SafetensorError, ValueError) as error:
            raise InputError(f"{path} is damaged: {error}. Delete it to start this run over.") from error

    def _refuse_to_overwrite(self, config: Mapping[str, Any]) -> None:
        if layout.is_run(self.path):
            raise InputError(
                f"{self.path} already holds a run. Name another folder with hydra.run.dir=, or go on with resume=."
            )
        for name in (layout.CONFIG, layout.CHECKPOINT, *layout.GROWING, *layout.FINAL):
            path = self.path / name
            # This same config is what a kill leaves if it comes before the marker is written.
            if path.exists() and not (name == layout.CONFIG and path.read_bytes() == _yaml_bytes(config)):
                raise InputError(f"A run would overwrite {path}. Name another folder with hydra.run.dir=.")

    def _cut_back(self, sizes: Mapping[str, int]) -> None:
        for name, size in sizes.items():
            if self._size(name) < size:
                raise InputError(f"{self.path / name} is shorter than at the checkpoint, so the run cannot go on.")
        with writing(self.path):
            for name in (*layout.FINAL, layout.ERROR):
                (self.path / name).unlink(missing_ok=True)
            for name in layout.GROWING:
                (self.path / name).touch()
                os.truncate(self.path / name, sizes.get(name, 0))
        if not sizes:
            self._append(layout.TRANSFERS, csv_bytes([column_names(TransferRecord)]))

    def _sizes(self) -> dict[str, int]:
        return {name: self._size(name) for name in layout.GROWING}

    def _size(self, name: str) -> int:
        path = self.path / name
        return path.stat().st_size if path.exists() else 0

    def _append(self, name: str, data: bytes) -> None:
        with writing(self.path / name), (self.path / name).open("ab") as file:
            file.write(data)

    def _write_arrays(self, name: str, arrays: Arrays) -> None:
        with replacing(self.path / name) as draft:
            safetensors.numpy.save_file({key: np.asarray(a, order="C") for key, a in arrays.items()}, draft)
            shutil.copymode(self.path / layout.MARKER, draft)  # safetensors would let only its owner read it


def load_report_code() -> None:
    """What `finish` imports, for a caller with time to spare before then."""
    from sagsin_cosim.results import html, run_report  # noqa: F401

    html.template()


def _versions() -> dict[str, str]:
    loaded = {name.replace("_", "-"): metadata.version(name) for name in _RECORDED_PACKAGES if name in sys.modules}
    return {"sagsin-cosim": metadata.version("sagsin-cosim"), "python": platform.python_version(), **loaded}


def _json_bytes(data: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(data, enc_hook=lambda number: number.item())) + b"\n"


def _yaml_bytes(config: Mapping[str, Any]) -> bytes:
    return yaml.dump(dict(config), Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True).encode()
