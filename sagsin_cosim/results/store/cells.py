"""Records as CSV text: exact times, and names that no spreadsheet takes for a formula."""

import csv
import dataclasses
import io
import math
from collections.abc import Iterable, Iterator
from functools import lru_cache
from operator import attrgetter
from typing import Any

from sagsin_cosim.results.records import RoundRecord

# A spreadsheet shows a cell that starts with an apostrophe as text. Guarding the guard keeps it reversible.
_GUARDED_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")
_NOT_COLUMNS = ("metrics", "scores", "main_score")


def guard_text(text: str) -> str:
    return "'" + text if text.startswith(_GUARDED_STARTS) else text


def unguard_text(cell: str) -> str:
    return cell.removeprefix("'")


@lru_cache(256)  # most are 0, or the start of the round
def _seconds(time_ns: int | None) -> str:
    return "" if time_ns is None else f"{time_ns // 10**9}.{time_ns % 10**9:09d}"


def _number(value: float) -> str:
    return "" if math.isnan(value) else repr(float(value))


def cell(value: object) -> object:
    """The cell for a value whose type is not known ahead."""
    if isinstance(value, str):
        return guard_text(value)
    return _number(value) if isinstance(value, float) else value


def _fields(record_type: type) -> list[dataclasses.Field[Any]]:
    return [field for field in dataclasses.fields(record_type) if field.name not in _NOT_COLUMNS]


def column_names(record_type: type) -> list[str]:
    return [f.name.removesuffix("ns") + "s" if f.name.endswith("_ns") else f.name for f in _fields(record_type)]


def round_columns(scores: Iterable[str]) -> list[str]:
    """Those of rounds.csv for a task with these scores."""
    names = column_names(RoundRecord)
    place = names.index("accuracy")
    return [*names[:place], *scores, *names[place + 1 :]]


def round_cells(record: RoundRecord) -> dict[str, object]:
    """By column."""
    (cells,) = record_cells(RoundRecord, [record])
    found = dict(zip(column_names(RoundRecord), cells, strict=True))
    found |= {name: cell(value) for name, value in (record.scores | record.metrics).items()}
    return {name: found[name] for name in (*round_columns(record.scores), *record.metrics)}


def text_columns(record_type: type) -> list[str]:
    return [f.name for f in _fields(record_type) if f.type not in (int, float, bool, int | None)]


def record_cells(record_type: type, records: Iterable[Any]) -> Iterator[tuple[object, ...]]:
    texts, rows, columns = text_columns(record_type), list(records), []
    for field in _fields(record_type):  # a column at a time, which spares the whole numbers a call each
        values: Iterable[Any] = map(attrgetter(field.name), rows)
        if field.name.endswith("_ns"):
            values = map(_seconds, values)
        elif field.type is float or field.name in texts:
            values = map(_number if field.type is float else guard_text, values)
        columns.append(values)
    return zip(*columns, strict=True)


def csv_bytes(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()
