"""Failures that the commands show as one message, with no traceback."""

import difflib
from collections.abc import Iterable


class SagsinError(Exception):
    """A failure whose message names its cause."""


class InputError(SagsinError, ValueError):
    """A key, file or node that the user must correct."""


class SimulatorError(SagsinError, RuntimeError):
    """The simulator process failed, or refused a request."""


def nearest_hint(word: str, choices: Iterable[str]) -> str:
    """A sentence to end a message about an unknown `word`: the nearest choice, or else the first few."""
    names = list(choices)
    by_lower_case = {name.lower(): name for name in names}
    if close := difflib.get_close_matches(word.lower(), by_lower_case, n=1):
        return f"Did you mean '{by_lower_case[close[0]]}'?"
    return f"Choices: {', '.join(names[:20])}{', ...' if len(names) > 20 else ''}."
