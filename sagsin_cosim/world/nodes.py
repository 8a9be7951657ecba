"""Expands the scenario's entries into nodes, each with its motion."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sagsin_cosim.errors import InputError, nearest_hint
from sagsin_cosim.world import geodesy, motion, orbits
from sagsin_cosim.world.keys import given_or
from sagsin_cosim.world.kinds import KINDS
from sagsin_cosim.world.model import Node
from sagsin_cosim.world.motion import Fixed, Motion
from sagsin_cosim.world.schema import MAX_NODES, NodeSpec, ScenarioSpec

if TYPE_CHECKING:
    from sagsin_cosim.world.elements import Satellite

DEFAULT_EPOCH = datetime(2026, 1, 1, tzinfo=UTC)
MAX_NAME_LENGTH = 200
_DEFAULT_INCLINATION_DEG = {"leo": 53.0, "meo": 0.0, "geo": 0.0}
_LOWEST_PERIGEE_M = 100e3

_HEIGHT_KEYS = ("altitude_m", "altitude_km", "depth_m")
_PLACE_KEYS = ("lat_deg", "lon_deg", "spread_m")
_TRAVEL_KEYS = ("speed_mps", "heading_deg", "circle_m", "waypoints", "loop")
_KEPLER_KEYS = (
    "inclination_deg",
    "eccentricity",
    "raan_deg",
    "perigee_deg",
    "anomaly_deg",
    "walker",
    "planes",
    "phasing",
)
_FILE_KEYS = ("elements", "select", "max_age_days")
_POSITION_KEYS = frozenset(_HEIGHT_KEYS + _PLACE_KEYS + _TRAVEL_KEYS + _KEPLER_KEYS + _FILE_KEYS)


@dataclass(frozen=True)
class Roster:
    """The nodes, and the entries that they came from."""

    nodes: dict[str, Node]
    groups: dict[str, list[Node]]
    specs: Mapping[str, NodeSpec]
    server: Node

    def members(self, name: str, where: str) -> list[Node]:
        if name in self.groups:
            return self.groups[name]
        if name not in self.nodes:
            raise InputError(f"{where}: unknown node '{name}'. {nearest_hint(name, {**self.groups, **self.nodes})}")
        return [self.nodes[name]]

    def spec(self, node: Node) -> NodeSpec:
        return self.specs[node.group]

    def is_placed(self, node: Node) -> bool:
        return not _POSITION_KEYS.isdisjoint(self.spec(node).given)


def realm(node: Node) -> str:
    return KINDS[node.kind].realm


def build_nodes(scenario: ScenarioSpec) -> Roster:
    specs = scenario.nodes
    server = _server_name(specs)
    published = _published_satellites(specs)
    total = sum(len(published[name]) if name in published else given_or(spec.count, 1) for name, spec in specs.items())
    if total > MAX_NODES:
        raise InputError(f"scenario.nodes: {total:,} nodes are past the limit of {MAX_NODES:,}.")
    newest = max((satellite.epoch for group in published.values() for satellite in group), default=DEFAULT_EPOCH)
    epoch = scenario.epoch or newest.replace(hour=0, minute=0, second=0, microsecond=0)

    nodes: dict[str, Node] = {}
    groups: dict[str, list[Node]] = {}
    for group, spec in specs.items():
        if len(group) > MAX_NAME_LENGTH:
            raise InputError(f"scenario.nodes: the name '{group[:40]}...' is past {MAX_NAME_LENGTH} characters.")
        if group in published:
            motions = _published_motions(spec, published[group], epoch, scenario.horizon)
        else:
            motions = _motions(spec, specs[server], epoch) if spec.count != 0 else []
        numbered = spec.count is not None or len(motions) > 1 or _selects_several(spec)
        make = _node_maker(group, spec)
        groups[group] = []
        for member, moving in enumerate(motions):
            name = f"{group}-{member}" if numbered else group
            if numbered and name in specs:
                raise InputError(f"scenario.nodes.{name}: duplicate name: the group '{group}' has a member '{name}'.")
            nodes[name] = make(name=name, index=len(nodes), position_m=moving, moves=not isinstance(moving, Fixed))
            groups[group].append(nodes[name])
    return Roster(nodes, groups, specs, nodes[server])


def _server_name(specs: Mapping[str, NodeSpec]) -> str:
    servers = [name for name, spec in specs.items() if spec.kind == "server"]
    if len(servers) != 1:
        raise InputError(
            f"scenario.nodes: exactly one node must have kind: server; found {', '.join(servers) or 'none'}."
        )
    specs[servers[0]].refuse(["count"], "on the server: there is one")
    if specs[servers[0]].trains:
        raise specs[servers[0]].error("trains", "the server holds no training data.")
    return servers[0]


def _node_maker(group: str, spec: NodeSpec) -> "functools.partial[Node]":
    kind = KINDS[spec.kind]
    powers = {name: getattr(spec, name) for name in ("compute_w", "transmit_w", "receive_w") if name in spec.given}
    idle_w = given_or(spec.idle_w, min([kind.idle_w, *powers.values()]))
    for name, watts in powers.items():
        if watts < idle_w:
            raise spec.error(name, f"{watts:g} W is below idle_w, {idle_w:g} W. It is the whole node's draw.")
    return functools.partial(
        Node,
        kind=spec.kind,
        group=group,
        trains=given_or(spec.trains, spec.kind != "server"),
        relays=spec.relays,
        stores=spec.stores,
        aggregates=spec.aggregates,
        compute_s=spec.compute_s,
        flop_per_s=given_or(spec.flop_per_s, kind.flop_per_s),
        idle_w=float(idle_w),
        compute_w=float(max(given_or(spec.compute_w, kind.compute_w), idle_w)),
        battery_j=None if spec.battery_wh is None else spec.battery_wh * 3600,
    )


def _motions(spec: NodeSpec, server: NodeSpec, epoch: datetime) -> list[Motion]:
    count, altitude_m = given_or(spec.count, 1), _altitude_m(spec)
    spec.refuse(_FILE_KEYS, "without `elements`")
    if KINDS[spec.kind].realm != "space":
        spec.refuse(_KEPLER_KEYS, f"on a {spec.kind}, which is not in orbit")
        return _travels(spec, server, altitude_m, count)
    spec.refuse(_TRAVEL_KEYS, "on a satellite")
    if spec.given.isdisjoint(_PLACE_KEYS) and (spec.kind != "geo" or not spec.given.isdisjoint(_KEPLER_KEYS)):
        return _keplerian(spec, altitude_m, count, epoch)
    spec.refuse(_KEPLER_KEYS, "on a satellite that is fixed over lat_deg and lon_deg")
    return _travels(spec, server, altitude_m, count)


def _altitude_m(spec: NodeSpec) -> float:
    heights = [name for name in _HEIGHT_KEYS if name in spec.given]
    if not heights:
        return KINDS[spec.kind].altitude_m
    spec.refuse(heights[1:], f"beside {heights[0]}")
    altitude_m = float(getattr(spec, heights[0]) * {"altitude_m": 1, "altitude_km": 1000, "depth_m": -1}[heights[0]])
    own_realm = KINDS[spec.kind].realm
    if (own_realm == "underwater" and altitude_m > 0) or (own_realm == "space" and altitude_m < _LOWEST_PERIGEE_M):
        raise spec.error(heights[0], f"a {spec.kind} node cannot be at an altitude of {altitude_m:g} m.")
    return altitude_m


def _travels(spec: NodeSpec, server: NodeSpec, altitude_m: float, count: int) -> list[Motion]:
    speed_mps = given_or(spec.speed_mps, KINDS[spec.kind].speed_mps)
    if spec.waypoints is not None:
        spec.refuse([*_PLACE_KEYS, "heading_deg", "circle_m"], "beside waypoints")
        if len(spec.waypoints) < 2:
            raise spec.error("waypoints", "give two or more.")
        try:
            return motion.tours(
                np.array([(*point, altitude_m)[:3] for point in spec.waypoints]), speed_mps, spec.loop, count
            )
        except ValueError as error:
            raise spec.error("waypoints", f"{error}.") from error
    spec.refuse(["loop"], "without waypoints")
    in_space = KINDS[spec.kind].realm == "space"
    if not in_space and (spec.lat_deg is None) != (spec.lon_deg is None):
        raise spec.error("", "give both lat_deg and lon_deg, or neither.")
    lat_deg = given_or(spec.lat_deg, 0.0 if in_space else server.lat_deg or 0.0)
    centre = _normal(lat_deg, given_or(spec.lon_deg, server.lon_deg or 0.0))
    places = motion.scatter(centre, spec.spread_m, count) if spec.spread_m else centre[None]
    if spec.circle_m is not None:
        spec.refuse(["heading_deg"], "beside circle_m")
        centres = enumerate(np.broadcast_to(places, (count, 3)))
        return [motion.Circle(up, altitude_m, spec.circle_m, speed_mps, 360 * member / count) for member, up in centres]
    motions: list[Motion]
    if spec.heading_deg is not None and speed_mps:
        motions = [motion.Course(up, altitude_m, spec.heading_deg, speed_mps) for up in places]
    elif spec.speed_mps:
        raise spec.error("speed_mps", "say where to, with heading_deg, circle_m or waypoints.")
    else:
        motions = [Fixed(point_m) for point_m in geodesy.position(places, altitude_m)]
    return motions * (count // len(motions))


_normal = functools.lru_cache(maxsize=16)(geodesy.normal)  # most entries of a long file have no place of their own


def _keplerian(spec: NodeSpec, altitude_m: float, count: int, epoch: datetime) -> list[Motion]:
    semi_major_m = geodesy.EQUATOR_M + altitude_m
    if (perigee_m := semi_major_m * (1 - spec.eccentricity) - geodesy.EQUATOR_M) < _LOWEST_PERIGEE_M:
        raise spec.error("eccentricity", f"the perigee would be at {perigee_m / 1000:.0f} km, below the lowest orbit.")
    if count % spec.planes:
        raise spec.error("planes", f"{spec.planes} planes cannot share a count of {count} equally.")
    if spec.phasing >= spec.planes:
        raise spec.error("phasing", f"must be below planes, {spec.planes}.")
    inclination = math.radians(given_or(spec.inclination_deg, _DEFAULT_INCLINATION_DEG[spec.kind]))
    node = math.radians(spec.raan_deg) - orbits.sidereal_rad(epoch)
    perigee, anomaly = math.radians(spec.perigee_deg), math.radians(spec.anomaly_deg)
    return [
        orbits.Kepler(semi_major_m, spec.eccentricity, inclination, node + node_offset, perigee, anomaly + phase)
        for node_offset, phase in orbits.walker(count, spec.planes, spec.phasing, spec.walker == "star")
    ]


def _selects_several(spec: NodeSpec) -> bool:
    if spec.select is None:
        return False
    from sagsin_cosim.world.elements import is_pattern

    return len(spec.select) > 1 or any(map(is_pattern, spec.select))


def _published_satellites(specs: Mapping[str, NodeSpec]) -> "dict[str, list[Satellite]]":
    if not any(spec.elements for spec in specs.values()):
        return {}
    from sagsin_cosim.world import elements

    read = functools.cache(elements.read_elements)
    published = {}
    for name, spec in specs.items():
        if spec.elements is None:
            continue
        if KINDS[spec.kind].realm != "space":
            raise spec.error("elements", f"a {spec.kind} is not in orbit. Use the kind leo, meo or geo.")
        spec.refuse(sorted(_POSITION_KEYS - set(_FILE_KEYS)), "beside elements")
        path = Path(spec.elements)
        try:
            satellites = read(path) if spec.select is None else elements.select(read(path), spec.select, path)
        except ValueError as error:
            key = "elements" if isinstance(error, InputError) else "select"
            raise spec.error(key, str(error) if str(error)[-1] in ".?" else f"{error}.") from error
        if given_or(spec.count, 0) > len(satellites):
            raise spec.error("count", f"only {len(satellites)} satellites are selected from {path}.")
        published[name] = satellites[: spec.count]
    return published


def _published_motions(
    spec: NodeSpec, satellites: "list[Satellite]", epoch: datetime, horizon_s: float
) -> list[Motion]:
    motions: list[Motion] = []
    epoch_jd, sidereal_rad, probe_s = (
        orbits.julian_day(epoch),
        orbits.sidereal_rad(epoch),
        np.linspace(0, horizon_s, 25),
    )
    for satellite in satellites:
        if (age_days := abs((epoch - satellite.epoch).total_seconds()) / orbits.DAY_S) > spec.max_age_days:
            raise spec.error(
                "elements",
                f"the elements of {satellite} are of {satellite.epoch:%Y-%m-%d}, {age_days:.0f} days from the scenario's "
                f"epoch, {epoch:%Y-%m-%d}. Move scenario.epoch, or raise max_age_days and accept a less exact orbit.",
            )
        orbit = orbits.Sgp4(str(satellite), satellite.record, epoch_jd, sidereal_rad)
        if (gone := np.isnan(orbit.propagate(probe_s)[:, 0])).any():
            days = probe_s[gone.argmax()] / orbits.DAY_S
            when = f"within {days:.1f} days of" if days else "by"
            raise spec.error(
                "elements", f"{satellite} has decayed {when} the scenario's epoch. Leave it out with select."
            )
        motions.append(orbit)
    return motions
