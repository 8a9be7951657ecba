"""What a device of each kind is like unless the scenario says otherwise. docs/physics.md gives the sources."""

from typing import Literal, NamedTuple


class Kind(NamedTuple):
    realm: Literal["ground", "space", "air", "surface", "underwater"]
    altitude_m: float
    mast_m: float  # the antenna's height above the node, for the radio horizon
    speed_mps: float  # once it is given a heading, a circle or waypoints
    step_s: float  # between samples of its links' geometry while it moves
    flop_per_s: float
    idle_w: float
    compute_w: float
    transmit_w: float  # an acoustic modem has its own two figures
    receive_w: float


KINDS = {
    "server": Kind("ground", 0, 30, 10, 1, 1e13, 100, 400, 140, 110),
    "ground": Kind("ground", 0, 10, 1.5, 1, 1e11, 10, 60, 15, 11),
    "geo": Kind("space", 35_786e3, 0, 0, 60, 5e9, 10, 30, 120, 20),
    "meo": Kind("space", 8_062e3, 0, 0, 30, 5e9, 10, 30, 80, 20),
    "leo": Kind("space", 550e3, 0, 0, 10, 2e10, 3, 15, 30, 6),
    "hap": Kind("air", 19_000, 0, 25, 10, 5e10, 5, 25, 30, 8),
    "airplane": Kind("air", 10_000, 0, 230, 5, 1e11, 10, 60, 40, 15),
    "evtol": Kind("air", 1_000, 0, 50, 2, 5e10, 5, 25, 12, 6),
    "uav": Kind("air", 150, 0, 15, 1, 2e10, 2, 10, 5, 2.5),
    "vehicle": Kind("ground", 0, 1.5, 14, 1, 1e11, 5, 40, 8, 6),
    "buoy": Kind("surface", 0, 2, 0.3, 10, 5e9, 0.5, 5, 6, 1.5),
    "shallow_water": Kind("underwater", -50, 0, 1, 10, 1e9, 0.1, 3, 2, 0.5),
    "deep_water": Kind("underwater", -1_500, 0, 0.5, 10, 1e9, 0.1, 3, 2, 0.5),
    "deep_ocean": Kind("underwater", -5_000, 0, 0.5, 10, 1e9, 0.1, 3, 2, 0.5),
}
