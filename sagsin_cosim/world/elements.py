"""Reads orbital elements from TLE files and from OMM files (text, CSV, JSON, XML), told apart by their content."""

import fnmatch
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from sgp4 import omm
from sgp4.alpha5 import from_alpha5
from sgp4.api import Satrec
from sgp4.io import compute_checksum

from sagsin_cosim.errors import InputError, nearest_hint
from sagsin_cosim.world.tabular import parse_table, read_text
from sagsin_cosim.world.units import parse_date, parse_number

_TLE_WIDTH = 69
_TLE_LINE = re.compile(r"[12] +[A-Z]?\d{1,5}[A-Z ]( .*\d|\s*$)|[12]( [A-Z\d]{0,5})?$")
_TLE_POINTS = {"1": (23, 34), "2": (11, 20, 37, 46, 54)}  # the columns of each line's decimal points
_ORBIT = ("MEAN_MOTION", "ECCENTRICITY", "INCLINATION", "RA_OF_ASC_NODE", "ARG_OF_PERICENTER", "MEAN_ANOMALY", "BSTAR")
# The library asks for these, and the propagation ignores them.
_UNUSED = {"CLASSIFICATION_TYPE": "U", "OBJECT_ID": "", "NORAD_CAT_ID": 0, "EPHEMERIS_TYPE": 0, "ELEMENT_SET_NO": 0}
_UNUSED |= {"REV_AT_EPOCH": 0, "MEAN_MOTION_DOT": 0, "MEAN_MOTION_DDOT": 0}


class Satellite(NamedTuple):
    name: str
    number: int | None  # in the catalogue
    record: Satrec

    @property
    def epoch(self) -> datetime:
        days = self.record.jdsatepoch - 2440587.5 + self.record.jdsatepochF
        return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(days=days)

    def __str__(self) -> str:
        return f"{self.name} ({self.number})" if self.name and self.number else self.name or str(self.number)


def read_elements(path: Path) -> list[Satellite]:
    """The file's satellites in its order, each with its newest elements."""
    text = read_text(path)
    if text.lstrip()[:1] in ("<", "[", "{") or re.search(r"mean.motion", text[:100_000], re.IGNORECASE):
        satellites = [_from_omm(fields, where) for where, fields in _omm_records(text, path)]
    else:
        satellites = list(_from_tle(text, path))
    if not satellites:
        raise InputError(f"{path} holds no orbital elements. Expected TLE, or OMM as text, CSV, JSON or XML.")
    newest: dict[object, Satellite] = {}
    for index, satellite in enumerate(satellites):
        identity = satellite.number or ("row", index)
        if identity not in newest or satellite.epoch > newest[identity].epoch:
            newest[identity] = satellite
    return list(newest.values())


def select(satellites: Sequence[Satellite], wanted: Iterable[str], path: Path) -> list[Satellite]:
    """The satellites with these names, catalogue numbers or patterns such as `IRIDIUM 1*`."""
    by_name: dict[str, list[Satellite]] = {}
    for satellite in satellites:
        by_name.setdefault(_folded(satellite.name), []).append(satellite)
    by_number = {satellite.number: satellite for satellite in satellites if satellite.number}
    chosen = []
    for word in wanted:
        name = _folded(word)
        if is_pattern(word):
            pattern = name.replace("[", "[[]")  # names hold brackets, such as [DTC]
            found = [each for known in fnmatch.filter(by_name, pattern) for each in by_name[known]]
        elif (number := _catalogue_number(name)) in by_number:
            found = [by_number[number]]
        else:
            found = by_name.get(name, [])
            if len(similar := found or [each for each in satellites if name in _folded(each.name)]) > 1:
                listed = ", ".join(map(str, similar[:5])) + (", ..." if len(similar) > 5 else "")
                raise InputError(f"'{word}' is ambiguous in {path}: {listed}. Give a number, or '{word}*' for all.")
        if not found:
            names = [satellite.name or str(satellite.number) for satellite in satellites]
            raise InputError(f"{path} has no satellite '{word}'. {nearest_hint(word, names)}")
        chosen += found
    return list(dict.fromkeys(chosen))


def is_pattern(word: str) -> bool:
    return "*" in word or "?" in word


def _folded(name: str) -> str:
    return " ".join(name.upper().split())


def _catalogue_number(word: str) -> int | None:
    if re.fullmatch(r"[A-HJ-NP-Z]\d{4}", word):
        return int(from_alpha5(word))
    return int(word) if re.fullmatch(r"[0-9]{1,9}", word) else None


def _from_tle(text: str, path: Path) -> Iterator[Satellite]:
    name, first = "", ""
    lines = [(number, line.strip()) for number, line in enumerate(text.replace("\xa0", " ").splitlines(), 1)]
    lines = [(number, line) for number, line in lines if line and not line.startswith("#")]
    found = False
    for number, line in lines:
        where = f"{path}, line {number}"
        kind = line[0] if _TLE_LINE.match(line) else "name"
        if bool(first) != (kind == "2"):
            raise InputError(f"{where}: line {2 if first else 1} of an element set is missing. Is the file truncated?")
        if kind == "name":
            name = line.removeprefix("0 ").strip()
            continue
        _check_tle_line(line, where)
        if kind == "1":
            first = line
            continue
        if first[2:7] != line[2:7]:
            raise InputError(f"{where}: lines 1 and 2 are of different satellites, {first[2:7]} and {line[2:7]}.")
        record = Satrec.twoline2rv(first, line)
        yield Satellite(name, record.satnum, record)
        name, first, found = "", "", True
    if first or (name and found):
        raise InputError(f"{path} is truncated: it ends inside the element set of {name or first[2:7]}.")


def _check_tle_line(line: str, where: str) -> None:
    """The library's fast reader takes any text, and would give a wrong orbit."""
    if len(line) < _TLE_WIDTH:
        raise InputError(f"{where}: {len(line)} characters, not {_TLE_WIDTH}. It is truncated, or lost some spaces.")
    if not line.isascii() or any(line[column] != "." for column in _TLE_POINTS[line[0]]):
        raise InputError(f"{where}: the fields are not in the columns that the TLE format fixes.")
    if line[_TLE_WIDTH - 1] != str(checksum := compute_checksum(line)):
        raise InputError(f"{where}: the line is damaged: its checksum is {checksum}, not {line[_TLE_WIDTH - 1]}.")


def _omm_records(text: str, path: Path) -> list[tuple[str, Mapping[str, Any]]]:
    """Each record's fields, and where it stands."""
    start = text.lstrip()
    try:
        if start[0] == "<":
            records: Any = _xml_records(start)
        elif start[0] in "[{":
            records = json.loads(text)
        elif re.search(r"^\s*MEAN_MOTION\s*=", text, re.MULTILINE | re.IGNORECASE):
            records = _text_records(text)
        else:
            table = parse_table(text, path, ["EPOCH", *_ORBIT])
            columns: dict[str, Any] = {name: table.numbers(name) for name in _ORBIT}
            columns |= {name: table.texts(name) for name in ("EPOCH", "OBJECT_NAME", "NORAD_CAT_ID") if name in table}
            return [(table.where(row), {name: columns[name][row] for name in columns}) for row in range(len(table))]
    except (ElementTree.ParseError, json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path} is truncated or damaged: {error}.") from error
    records = records if isinstance(records, list) else [records]
    if not all(isinstance(record, dict) for record in records):
        raise InputError(f"{path}: expected a list of OMM records.")
    return [
        (f"{path}, record {index}", {name.upper(): value for name, value in record.items()})
        for index, record in enumerate(records, 1)
    ]


def _xml_records(text: str) -> list[dict[str, Any]]:
    segments = ElementTree.fromstring(text).iterfind(".//{*}segment")
    return [{field.tag.rpartition("}")[2]: field.text for field in segment.iter()} for segment in segments]


def _text_records(text: str) -> list[dict[str, str]]:
    """Lines of `KEY = value [unit]`. A key that comes again starts the next record."""
    records: list[dict[str, str]] = [{}]
    for name, value in re.findall(r"^[ \t]*(\w+)[ \t]*=(.*)$", text, re.MULTILINE):
        if name in records[-1]:
            records.append({})
        records[-1][name] = (value.partition("[")[0] if name.upper() in _ORBIT else value).strip()
    return records


def _from_omm(fields: Mapping[str, Any], where: str) -> Satellite:
    values: dict[str, Any] = {}
    for name in ("EPOCH", *_ORBIT):
        if fields.get(name) in (None, ""):
            raise InputError(f"{where}: {name} is missing. Is the file truncated?")
        try:
            values[name] = parse_date(fields[name]) if name == "EPOCH" else parse_number(fields[name])
        except ValueError as error:
            raise InputError(f"{where}, {name}: {error}.") from error
    if not (0 < values["MEAN_MOTION"] < 20 and 0 <= values["ECCENTRICITY"] < 1 and 0 <= values["INCLINATION"] <= 180):
        raise InputError(f"{where}: MEAN_MOTION, ECCENTRICITY or INCLINATION is not that of an Earth orbit.")
    for name, expected in (("REF_FRAME", "TEME"), ("TIME_SYSTEM", "UTC")):
        if str(fields.get(name) or expected).strip().upper() != expected:
            raise InputError(f"{where}: {name} is {fields[name]}, and SGP4 needs {expected}.")
    record = Satrec()
    omm.initialize(record, {**_UNUSED, **values, "EPOCH": f"{values['EPOCH']:%Y-%m-%dT%H:%M:%S.%f}"})
    number = _catalogue_number(str(fields.get("NORAD_CAT_ID")).strip().removesuffix(".0"))
    return Satellite(str(fields.get("OBJECT_NAME") or "").strip(), number, record)
