"""Range checks for config keys."""

import math

from sagsin_cosim.errors import InputError

# Some 31 years, which leaves room to add such times in 64-bit nanoseconds.
MAX_SECONDS = 1e9


def at_least(key: str, value: float | None, least: float, most: float = math.inf) -> None:
    if value is not None and not (least <= value <= most and math.isfinite(value)):
        allowed = f"{least:g} or more" if most == math.inf else f"from {least:g} to {most:g}"
        raise InputError(f"{key} must be {allowed}, not {value}.")


def above_zero(key: str, value: float | None, most: float = math.inf) -> None:
    if value is not None and not (0 < value <= most and math.isfinite(value)):
        raise InputError(f"{key} must be above 0{'' if most == math.inf else f' and at most {most:g}'}, not {value}.")
