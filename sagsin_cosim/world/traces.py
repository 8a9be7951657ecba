"""Measured rates, from a Mahimahi trace or a CSV table. A trace starts again when it ends."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sagsin_cosim.errors import InputError
from sagsin_cosim.world import units
from sagsin_cosim.world.model import MAX_TIME_S, NS_PER_S, Floats, Times, to_ns
from sagsin_cosim.world.schema import TraceSpec
from sagsin_cosim.world.tabular import Table, column_key, parse_table, read_text

_MAHIMAHI_BITS = 1500 * 8
_STEPS_A_WINDOW = 4096
_MAX_RATE_BPS = 1e13
_TIME_TITLE = re.compile(r"(t|time\w*|date\w*|start|seconds?|elapsed)(_.*)?")


@dataclass(frozen=True, eq=False)
class Trace:
    start_ns: Times  # from 0
    rate_bps: Floats
    period_ns: int
    offset_ns: int

    @property
    def window_ns(self) -> int:
        return min(self.period_ns * _STEPS_A_WINDOW // len(self.start_ns) + 1, 86400 * NS_PER_S)

    def rate_at(self, times_ns: Times) -> Floats:
        return self.rate_bps[np.searchsorted(self.start_ns, (times_ns + self.offset_ns) % self.period_ns, "right") - 1]

    def changes_ns(self, start_ns: int, end_ns: int) -> Times:
        first, last = (self._steps_before(time_ns + self.offset_ns) for time_ns in (start_ns, end_ns))
        lap, step = np.divmod(np.arange(first, last), len(self.start_ns))
        return lap * self.period_ns + self.start_ns[step] - self.offset_ns

    def _steps_before(self, time_ns: int) -> int:
        lap, within_ns = divmod(time_ns, self.period_ns)
        return lap * len(self.start_ns) + int(np.searchsorted(self.start_ns, within_ns))


def read_trace(spec: TraceSpec) -> Trace:
    if spec.file:
        spec.refuse(["rates"], "beside file")
        edges_s, rate_bps = _from_file(spec, Path(spec.file))
    elif spec.rates and spec.step:
        spec.refuse(["column", "unit", "time_column"], "without file")
        edges_s, rate_bps = np.arange(len(spec.rates) + 1.0) * spec.step, np.array(spec.rates)
    else:
        raise spec.error("", "give a file, or rates and their step.")
    if edges_s[-1] > MAX_TIME_S or np.diff(edges_s).min() < 1e-6:
        raise spec.error("", f"its times must be 1 µs or more apart, and span at most {MAX_TIME_S:g} s.")
    edges_ns = np.rint(edges_s * NS_PER_S).astype(np.int64)
    changes = np.diff(rate_bps, prepend=-1) != 0
    period_ns = int(edges_ns[-1]) if changes.sum() > 1 else 86400 * NS_PER_S
    return Trace(edges_ns[:-1][changes], rate_bps[changes], period_ns, to_ns(spec.offset_s))


def _from_file(spec: TraceSpec, path: Path) -> tuple[Floats, Floats]:
    try:
        if not (text := read_text(path)).strip():
            raise InputError(f"{path} is empty.")
        if re.search(r"[^0-9\s]", uncommented := re.sub(r"(?m)^#.*", "", text)):
            return _table(spec, parse_table(text, path))
        steps = _mahimahi(uncommented, path)
    except InputError as error:
        raise spec.error("", str(error)) from error
    spec.refuse(["column", "unit", "time_column", "step"], "on a Mahimahi trace. A CSV needs a row of column names")
    return steps


def _mahimahi(text: str, path: Path) -> tuple[Floats, Floats]:
    """Each line is a millisecond at which one frame may leave. Its bits are spread over the time since the last."""
    if re.search(r"\d[ \t]+\d", text):
        raise InputError(f"{path} has several numbers a line. A table needs a row of column names.")
    times_ms = np.array(text.split(), dtype=np.float64)
    if not len(times_ms) or not 0 < times_ms[-1] < np.inf:
        raise InputError(f"{path}: a Mahimahi trace needs a last timestamp above 0.")
    if len(back := np.flatnonzero(np.diff(times_ms) < 0)):
        raise InputError(f"{path}: timestamp {times_ms[back[0] + 1]:.0f} comes after {times_ms[back[0]]:.0f}.")
    # The trace loops at its last timestamp, so 0 is that same instant.
    ends_ms, frames = np.unique(np.where(times_ms == 0, times_ms[-1], times_ms), return_counts=True)
    edges_ms = np.append(0, ends_ms)
    return edges_ms / 1000, frames * _MAHIMAHI_BITS * 1000 / np.diff(edges_ms)


def _table(spec: TraceSpec, table: Table) -> tuple[Floats, Floats]:
    time_titles = [title for title in table.titles if _TIME_TITLE.fullmatch(column_key(title))]
    others = [title for title in table.titles if title and title not in time_titles and title != spec.time_column]
    if spec.column is None and len(others) != 1:
        raise InputError(f"{table.path}: set `column` to the one with the rates: {', '.join(others or table.titles)}.")
    rate_bps = _rates_bps(spec, table, spec.column or others[0])
    if spec.step is not None:
        return np.arange(len(table) + 1.0) * spec.step, rate_bps
    if spec.time_column is None and len(time_titles) != 1:
        raise InputError(f"{table.path}: set `time_column` to the one with the times, or `step` to the time a row.")
    times_s = _times_s(table, spec.time_column or time_titles[0], rate_bps)
    is_new = np.diff(times_s, prepend=-np.inf) > 0
    times_s, rate_bps = times_s[is_new], rate_bps[is_new]
    last_s = np.median(np.diff(times_s)) if len(times_s) > 1 else 1.0
    return np.append(times_s, times_s[-1] + last_s) - times_s[0], rate_bps


def _unit_in_title(table: Table, column: str, factor: Callable[[str], float]) -> float | None:
    """The unit that ends a title such as `rate_Mbps` or `Time (ms)`."""
    table.texts(column)
    title = table.titles[table.columns.index(column_key(column))]
    try:
        return factor(re.split(r"[\s_(\[-]", title.rstrip(")] "))[-1])
    except ValueError:
        return None


def _rates_bps(spec: TraceSpec, table: Table, column: str) -> Floats:
    unit_bps = spec.unit or _unit_in_title(table, column, units.rate_unit)

    def parse(cell: str) -> float:
        if cell[-1].isalpha():
            rate_bps = units.parse_rate(cell)
        elif (number := units.parse_number(cell)) and unit_bps is None:
            raise ValueError(f"{cell} has no clear unit. Set `unit`, as in unit: Mbps")
        else:
            rate_bps = number * (unit_bps or 0)
        if not 0 <= rate_bps <= _MAX_RATE_BPS:
            raise ValueError(f"{cell} is outside the range 0 to {_MAX_RATE_BPS:g} bit/s")
        return rate_bps

    return np.array(table.numbers(column, parse))


def _times_s(table: Table, column: str, rate_bps: Floats) -> Floats:
    is_dates = re.search(r"\d[-/:]\d|\d\.\d+\.\d{4}", table.texts(column)[0])
    if is_dates:
        dates = table.values(column, units.parse_date)
        times_s = np.array([(date - dates[0]).total_seconds() for date in dates])
    else:
        unit_s = _unit_in_title(table, column, units.time_unit) or 1.0
        times_s = np.array(
            table.numbers(column, lambda cell: units.parse_seconds(cell) * (1 if cell[-1].isalpha() else unit_s))
        )
        if unit_s == 1 and times_s[0] > 1e11:
            raise InputError(f"{table.where(0)}: this time is too large for seconds. Name the unit, as in time_ms.")
    gaps_s = np.diff(times_s)
    if len(back := np.flatnonzero((gaps_s < 0) | ((gaps_s == 0) & (np.diff(rate_bps) != 0)))):
        raise InputError(f"{table.where(int(back[0]) + 1)}: the time does not rise. Sort the rows, or set `step`.")
    # A log with dates often joins several recordings, and one rate would be held through each pause.
    if is_dates and gaps_s.any() and gaps_s.max() > 100 * np.median(gaps_s[gaps_s > 0]):
        where = table.where(int(gaps_s.argmax()) + 1)
        raise InputError(f"{where}: the recording pauses for {gaps_s.max():.0f} s. Set `step` to play rows end to end.")
    return times_s
