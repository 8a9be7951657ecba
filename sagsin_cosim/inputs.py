"""The files that a run reads: their paths, and fingerprints that keep it from going on with other inputs."""

import copy
import hashlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sagsin_cosim.config import is_built_in

_PATH_KEYS = (("scenario", "path"), ("data", "root"), ("data", "digits_root"), ("data", "photos"), ("network", "load"))


def with_absolute_paths(values: dict[str, Any]) -> dict[str, Any]:
    """A copy of a config that means the same in any working directory."""

    def absolute(value: Any) -> Any:
        if isinstance(value, list):
            return [absolute(each) for each in value]
        return str(Path(value).expanduser().absolute()) if value and isinstance(value, str) else value

    values = copy.deepcopy(values)
    for group, key in _PATH_KEYS:
        node = values.get(group)
        # A user's own class may mean something else by the same key.
        if isinstance(node, dict) and key in node and is_built_in(node):
            node[key] = absolute(node[key])
    return values


def input_digests(*configs: Any) -> dict[str, str]:
    """The SHA-256 of each file and module of the user's that the configs name."""
    paths = {path for config in configs for path in _named_paths(config)}
    return {str(path): _digest(path) for path in sorted(paths)}


def _named_paths(value: Any) -> Iterator[Path]:
    if isinstance(value, dict):
        for key, item in value.items():
            if isinstance(item, str) and (key == "setup" or (key == "_target_" and not is_built_in(value))):
                yield from _module_file(item)
            else:
                yield from _named_paths(item)
    elif isinstance(value, list):
        for item in value:
            yield from _named_paths(item)
    elif isinstance(value, str) and value.startswith("/") and os.path.isfile(value):  # noqa: PTH113, too long a name must not raise
        yield Path(value)


def _module_file(target: str) -> Iterator[Path]:
    """Without importing it: the module may be one for the simulator's process."""
    parts = target.replace(":", ".").split(".")
    for folder in *sys.path, ".":
        for length in range(len(parts) - 1, 0, -1):
            if (path := Path(folder, *parts[:length]).with_suffix(".py")).is_file():
                yield path.absolute()
                return


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
