"""Orbits as motions: Keplerian elements with J2 drift, Walker patterns, and SGP4."""

import logging
import math
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np

from sagsin_cosim.world.geodesy import EQUATOR_M, length
from sagsin_cosim.world.model import Floats

GM_M3_S2 = 3.986004418e14
J2 = 1.08262668e-3
EARTH_TURN_RAD_S = 7.2921158553e-5
DAY_S = 86400.0


def julian_day(date: datetime) -> float:
    return date.timestamp() / DAY_S + 2440587.5


def sidereal_rad(epoch: datetime) -> float:
    """How far the Earth has turned from the frame of the elements. UT1 is taken as UTC."""
    from sgp4.propagation import gstime

    return float(gstime(julian_day(epoch)))


def _turned(x: Floats, y: Floats, z: Floats, angle: Floats) -> Floats:
    cos, sin = np.cos(angle), np.sin(angle)
    return np.stack([x * cos - y * sin, x * sin + y * cos, z], axis=-1)


@dataclass(frozen=True)
class Kepler:
    """Mean elements at the epoch, in radians. The Earth's bulge turns the node and the perigee."""

    semi_major_m: float
    eccentricity: float
    inclination: float
    node_longitude: float  # east of Greenwich
    perigee: float
    mean_anomaly: float

    def __call__(self, times_s: Floats) -> Floats:
        times_s, e, cos_i = np.asarray(times_s), self.eccentricity, math.cos(self.inclination)
        motion = math.sqrt(GM_M3_S2 / self.semi_major_m**3)
        drift = 0.75 * J2 * motion * (EQUATOR_M / (self.semi_major_m * (1 - e**2))) ** 2
        anomaly = self.mean_anomaly + (motion + drift * math.sqrt(1 - e**2) * (3 * cos_i**2 - 1)) * times_s
        radius_m: Any = self.semi_major_m
        if e:
            eccentric = _solve_kepler(anomaly % (2 * np.pi), e)
            anomaly = np.arctan2(math.sqrt(1 - e**2) * np.sin(eccentric), np.cos(eccentric) - e)
            radius_m = self.semi_major_m * (1 - e * np.cos(eccentric))
        from_node = anomaly + self.perigee + drift * (5 * cos_i**2 - 1) * times_s
        across_m = radius_m * np.sin(from_node)
        node = self.node_longitude - (2 * drift * cos_i + EARTH_TURN_RAD_S) * times_s
        return _turned(radius_m * np.cos(from_node), across_m * cos_i, across_m * math.sin(self.inclination), node)


def _solve_kepler(mean: Floats, eccentricity: float) -> Floats:
    eccentric = np.full_like(mean, np.pi)  # Newton's method converges from here at any eccentricity
    for _ in range(12):
        eccentric -= (eccentric - eccentricity * np.sin(eccentric) - mean) / (1 - eccentricity * np.cos(eccentric))
    return eccentric


def walker(count: int, planes: int, phasing: int, star: bool) -> list[tuple[float, float]]:
    """Each satellite's offsets in node and anomaly, in radians, plane by plane."""
    per_plane, spread = count // planes, math.pi if star else math.tau
    return [
        (spread * plane / planes, math.tau * (slot / per_plane + phasing * plane / count))
        for plane in range(planes)
        for slot in range(per_plane)
    ]


@dataclass(eq=False)
class Sgp4:
    """Published elements. Once the satellite has decayed its position is NaN, which is in contact with nothing."""

    name: str
    record: Any  # an sgp4 Satrec
    epoch_jd: float
    sidereal_rad: float
    reported: bool = False

    def propagate(self, times_s: Floats) -> Floats:
        times_s = np.asarray(times_s, dtype=np.float64)
        errors, points_km, _ = self.record.sgp4_array(np.full(len(times_s), self.epoch_jd), times_s / DAY_S)
        # Long after a decay, SGP4's drag polynomial flings the satellite outwards and reports no error.
        apogee_km = (self.record.alta + 1) * self.record.radiusearthkm
        points_km[(errors != 0) | (length(points_km) > 1.5 * apogee_km)] = np.nan
        x, y, z = points_km.T * 1000
        return _turned(x, y, z, -self.sidereal_rad - EARTH_TURN_RAD_S * times_s)

    def __call__(self, times_s: Floats) -> Floats:
        points_m = self.propagate(times_s)
        if not self.reported and (gone := np.isnan(points_m[:, 0])).any():
            self.reported = True
            days = times_s[gone.argmax()] / DAY_S
            logging.getLogger(__name__).warning(
                "%s has decayed by day %.1f, and has no more contacts.", self.name, days
            )
        return points_m
