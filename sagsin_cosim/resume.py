"""What a resume may change in a config."""

import copy
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sagsin_cosim.config import STOP_RULES
from sagsin_cosim.errors import InputError
from sagsin_cosim.settings import TopLevel

if TYPE_CHECKING:
    import pandas as pd

_ABSENT = "(absent)"


def continued_config(
    saved: dict[str, Any], given: dict[str, Any], folder: Path, uploads_per_round: int
) -> dict[str, Any]:
    """The config to go on with. It may differ from the saved one only in when the run stops."""
    given = copy.deepcopy(given)
    if given["privacy"].get("max_uploads", 0) is None:
        given["privacy"]["max_uploads"] = saved["privacy"].get("max_uploads")
    if conflicts := list(differences(saved, given | {key: saved[key] for key in STOP_RULES})):
        raise InputError(
            f"resume: the config differs from that of the run in {folder}, and only "
            f"{', '.join(STOP_RULES)} may change:\n  " + "\n  ".join(conflicts)
        )
    # The noise was calibrated for the rounds first asked for, and more rounds must not stretch that budget.
    if given["privacy"].get("max_uploads", 0) is None and given["rounds"] != saved["rounds"] and saved["rounds"]:
        given["privacy"]["max_uploads"] = saved["rounds"] * uploads_per_round
    return given


def refuse_earlier_stop(top: TopLevel, rounds: "pd.DataFrame") -> None:
    """A resume only adds to `rounds`. Stopping among them would drop results, or report a target as reached late."""
    passed = {
        "rounds": top.rounds is not None and len(rounds) > top.rounds,
        "max_time_s": top.max_time_s is not None and (rounds.time_s > top.max_time_s).any(),
        "target_accuracy": top.target_accuracy is not None and (rounds.accuracy[:-1] >= top.target_accuracy).any(),
    }
    if key := next(filter(passed.get, passed), None):
        raise InputError(
            f"resume: the run has made {len(rounds)} rounds already, but the new value of {key} would stop it sooner."
        )


def differences(saved: Any, given: Any, key: str = "") -> Iterator[str]:
    if isinstance(saved, dict) and isinstance(given, dict):
        for name in {**saved, **given}:
            yield from differences(saved.get(name, _ABSENT), given.get(name, _ABSENT), f"{key}.{name}".lstrip("."))
    elif saved != given:
        yield f"{key}: {saved} in the folder, {given} now"
