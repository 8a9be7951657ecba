"""The names and the format version of what a run's folder holds."""

import json
from pathlib import Path
from typing import Any

import yaml

from sagsin_cosim.errors import InputError
from sagsin_cosim.results.files import replace_bytes

FORMAT = 1

MARKER = "run.json"  # there from the first moment, with the format
SUMMARY = "summary.json"  # there only once the run has finished
CONFIG = "config.yaml"
OVERRIDES = "overrides.json"
ERROR = "error.txt"
CHECKPOINT = "checkpoint.safetensors"
MODEL = "model.safetensors"
REPORT = "report.html"
TRANSFERS = "transfers.csv"
ROUNDS = "rounds.csv"
CLIENTS = "clients.csv"
NODES = "nodes.csv"
LINKS = "links.csv"
CONTACTS = "contacts.csv"
TRACKS = "tracks.csv"
TRACES = "traces"

GROWING = (TRANSFERS, ROUNDS)
FINAL = (SUMMARY, REPORT, MODEL, CLIENTS, NODES, LINKS, CONTACTS, TRACKS)


def is_run(path: Path) -> bool:
    return (path / MARKER).is_file()


def is_finished(path: Path) -> bool:
    return is_run(path) and (path / SUMMARY).is_file()


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}") from error


def check_format(path: Path) -> None:
    if not is_run(path):
        raise InputError(f"{path} is not a run's folder: it has no {MARKER}.")
    if (found := read_json(path / MARKER).get("format")) != FORMAT:
        raise InputError(f"{path} has format {found}, and this version of sagsin-cosim reads format {FORMAT}.")


def read_config(path: Path) -> dict[str, Any]:
    try:
        return yaml.load((path / CONFIG).read_bytes(), yaml.CSafeLoader)
    except yaml.YAMLError as error:
        raise InputError(f"{path / CONFIG} is damaged: {error}") from error


def read_overrides(path: Path) -> list[str] | None:
    """What was typed to start the run; None if a command did not start it."""
    return read_json(path / OVERRIDES) if (path / OVERRIDES).is_file() else None


def write_overrides(path: Path, overrides: list[str]) -> None:
    replace_bytes(path / OVERRIDES, json.dumps(overrides).encode())


def find_runs(root: Path) -> list[Path]:
    """The folders below `root` of runs, and of jobs that failed before they could start one."""
    return sorted(
        {path.parent for name in (MARKER, OVERRIDES) for path in root.rglob(name) if not path.parent.match(".*.part")}
    )
