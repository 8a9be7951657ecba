"""Numbers with their units, for people to read."""

import math

from sagsin_cosim.core.scores import Score

Scale = tuple[float, str]  # the size of a unit, and its name

SECONDS = ((1e-6, "µs"), (1e-3, "ms"), (1.0, "s"), (60.0, "min"), (3600.0, "h"), (86400.0, "days"))
BYTES = ((1.0, "B"), (1e3, "kB"), (1e6, "MB"), (1e9, "GB"), (1e12, "TB"))
JOULES = ((1e-3, "mJ"), (1.0, "J"), (1e3, "kJ"), (1e6, "MJ"), (1e9, "GJ"))


def fitting_scale(largest: float, scales: tuple[Scale, ...]) -> Scale:
    """The largest unit of which `largest` is at least one."""
    if not largest > 0:
        return next(scale for scale in scales if scale[0] == 1)
    return next((scale for scale in reversed(scales) if largest >= scale[0]), scales[0])


def number(value: float | None) -> str:
    """Three significant digits, or more before the point."""
    if value is None or math.isnan(value):
        return "–"
    return f"{value:,.0f}" if 100 <= abs(value) < 1e12 else f"{value:.3g}"


def quantity(value: float | None, scales: tuple[Scale, ...]) -> str:
    if value is None or math.isnan(value):
        return "–"
    size, unit = fitting_scale(abs(value), scales)
    text = f"{number(value / size)} {unit}"
    return "1 day" if text == "1 days" else text


def duration(seconds: float | None) -> str:
    return quantity(seconds, SECONDS)


def size(size_bytes: float | None) -> str:
    return quantity(size_bytes, BYTES)


def energy(joules: float | None) -> str:
    return quantity(joules, JOULES)


def score_text(score: Score, value: float | None) -> str:
    return percent(value) if score.is_share else number(value)


def percent(share: float | None) -> str:
    return "–" if share is None or math.isnan(share) else f"{share:.1%}"
