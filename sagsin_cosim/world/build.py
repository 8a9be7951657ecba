"""From a scenario to a validated `World`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sagsin_cosim.errors import InputError
from sagsin_cosim.world.ends import find_ends
from sagsin_cosim.world.geometry import Geometry
from sagsin_cosim.world.keys import given_or, key_table, read
from sagsin_cosim.world.links import build_link
from sagsin_cosim.world.model import Arc, Link, Node, World, to_ns
from sagsin_cosim.world.nodes import build_nodes, realm
from sagsin_cosim.world.schema import MAX_PAIRS, LinkSpec, ScenarioSpec
from sagsin_cosim.world.source import load_scenario

_PROPAGATION_ONLY: dict[str, Any] = {"rate": 1e12, "loss": 0.0, "shared": False, "duplex": "full", "mac": "scheduled"}
_PROPAGATION_ONLY |= {"preamble": 0.0, "turnaround": 0.0, "multicast": False}
_PROPAGATION_ONLY |= dict.fromkeys(["rate_back", "trace", "trace_back", "traffic", "standard", "contention_window"])


def build_world(scenario: Mapping[str, Any], seed: int) -> World:
    """`scenario` holds `nodes` and `links`, or the `path` of a file and keys to merge over it."""
    data = load_scenario(scenario)
    spec = _with_clients(read(ScenarioSpec, data, "scenario"))
    roster = build_nodes(spec)
    for node in (members[0] for members in roster.groups.values() if members and realm(members[0]) == "space"):
        roster.spec(node).refuse(["antennas"], "on a satellite: it limits a station")
    links: dict[str, Link] = {}
    arcs: list[Arc] = []
    antennas_in_use: dict[Node, str] = {}
    for name, own_spec in (spec.links or {}).items():
        link_spec = _with_scenario_keys(own_spec, spec)
        ends = find_ends(link_spec, roster)
        if not ends.pairs:  # a sweep took a group's count to zero
            continue
        if len(arcs) // 2 + len(ends.pairs) > MAX_PAIRS:
            raise InputError(f"scenario.links: together they join more than the limit of {MAX_PAIRS:,} pairs of nodes.")
        geometry = Geometry(link_spec, ends, roster)
        geometry.check_antennas()
        for station in geometry.limits:
            if antennas_in_use.setdefault(station, name) != name:
                problem = f"the links {antennas_in_use[station]} and {name} both use them. Put their satellites on one."
                raise roster.spec(station).error("antennas", problem)
        links[name] = build_link(name, link_spec, ends, geometry, roster, len(arcs), spec.horizon, seed)
        arcs += links[name].arcs
    return World(roster.nodes, links, arcs, roster.server, to_ns(spec.horizon), data, seed)


def _with_clients(spec: ScenarioSpec) -> ScenarioSpec:
    if spec.clients is None:
        return spec
    if "client" not in spec.nodes:
        raise spec.error("clients", "it counts the group 'client', which this scenario lacks. Set a group's own count.")
    return replace(spec, nodes={**spec.nodes, "client": replace(spec.nodes["client"], count=spec.clients)})


def _with_scenario_keys(link: LinkSpec, scenario: ScenarioSpec) -> LinkSpec:
    """The link under the keys that the scenario sets for all of its links."""
    defaults = {name: given_or(getattr(link, name), getattr(scenario, name)) for name in ("rate", "delay", "loss")}
    if not scenario.propagation_only:
        return replace(link, **defaults) if scenario.given & defaults.keys() else link
    ideal = {name: value for name, value in _PROPAGATION_ONLY.items() if name in key_table(type(link))}
    return replace(link, **(defaults | ideal), given=link.given - ideal.keys() - {"offered_load"})
