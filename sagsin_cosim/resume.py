"""What a resume may change in a config, and how a config is saved so that it means the same anywhere."""

import copy
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sagsin_cosim.config import is_built_in
from sagsin_cosim.errors import InputError

_STOP_RULES = ("rounds", "max_time_s", "target_accuracy")
_PATH_KEYS = (("scenario", "path"), ("data", "root"), ("data", "digits_root"), ("data", "photos"), ("network", "load"))
_ABSENT = "(absent)"


def with_absolute_paths(values: dict[str, Any]) -> dict[str, Any]:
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


def continued_config(
    saved: dict[str, Any], given: dict[str, Any], folder: Path, uploads_per_round: int
) -> dict[str, Any]:
    """The config to go on with. It may differ from the saved one only in when the run stops."""
    given = copy.deepcopy(given)
    if given["privacy"].get("max_uploads", 0) is None:
        given["privacy"]["max_uploads"] = saved["privacy"].get("max_uploads")
    if conflicts := list(differences(saved, given | {key: saved[key] for key in _STOP_RULES})):
        raise InputError(
            f"resume: the config differs from that of the run in {folder}, and only "
            f"{', '.join(_STOP_RULES)} may change:\n  " + "\n  ".join(conflicts)
        )
    # The noise was calibrated for the rounds first asked for, and more rounds must not stretch that budget.
    if given["privacy"].get("max_uploads", 0) is None and given["rounds"] != saved["rounds"] and saved["rounds"]:
        given["privacy"]["max_uploads"] = saved["rounds"] * uploads_per_round
    return given


def differences(saved: Any, given: Any, key: str = "") -> Iterator[str]:
    if isinstance(saved, dict) and isinstance(given, dict):
        for name in {**saved, **given}:
            yield from differences(saved.get(name, _ABSENT), given.get(name, _ABSENT), f"{key}.{name}".lstrip("."))
    elif saved != given:
        yield f"{key}: {saved} in the folder, {given} now"
