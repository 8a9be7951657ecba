import numpy as np
import pytest
from skyfield.api import wgs84
from world.worlds import distance_m, place, world

from sagsin_cosim.world.geodesy import ground_track


def node(**keys):
    return world({"a": keys}).nodes["a"]


@pytest.mark.parametrize(
    ("lat", "lon", "altitude"), [(43.5, 10.3, 0), (-78, -170, 19000), (90, 0, 150), (30, 5, 3.6e7)]
)
def test_places_agree_with_skyfield_both_ways(lat, lon, altitude):
    fixed = node(kind="hap", lat_deg=lat, lon_deg=lon, altitude_m=altitude)
    np.testing.assert_allclose(place(fixed), wgs84.latlon(lat, lon, altitude).itrs_xyz.m, atol=0.01)
    np.testing.assert_allclose(np.ravel(ground_track(fixed, [0])), [lat, lon, altitude], atol=1e-4)


def test_a_course_crosses_the_date_line():
    plane = node(kind="airplane", lat_deg=0, lon_deg=179.5, heading_deg=90, speed_mps=111.195)
    np.testing.assert_allclose(np.ravel(ground_track(plane, [1000])), [0, -179.5, 10_000], atol=1e-4)


def test_waypoints_loop_or_stop():
    keys = {"kind": "vehicle", "waypoints": [[0, 0], [0, 1]], "speed_mps": 111.3195}  # a degree in 1,000 s
    assert ground_track(node(**keys), [500, 1000, 1250, 2000])[1] == pytest.approx([0.5, 1, 0.75, 0], abs=1e-5)
    assert ground_track(node(**keys, loop=False), [500, 9000])[1] == pytest.approx([0.5, 1], abs=1e-5)
    assert abs(ground_track(node(**keys), np.arange(1000))[2]).max() < 1


def test_groups_spread_over_their_disc_or_circle():
    built = world(
        {"a": {"kind": "buoy", "count": 400, "spread_m": 1000}, "b": {"kind": "buoy", "count": 2, "circle_m": 50}}
    )
    ranges_m = np.array([distance_m(each, built.server) for each in built.nodes.values() if each.group == "a"])
    assert ranges_m.max() < 1005
    assert (ranges_m < 500).mean() == pytest.approx(0.25, abs=0.01)
    assert distance_m(built.nodes["b-0"], built.nodes["b-1"], 77) == pytest.approx(100, rel=0.01)


def test_a_sun_synchronous_orbit_keeps_its_local_time():
    sat = node(kind="leo", altitude_km=700, inclination_deg=98.19)

    def node_from_sun_deg(day):
        times_s = day * 86400 + np.arange(6000.0)
        lat, lon, _ = ground_track(sat, times_s)
        crossing = np.flatnonzero((lat[:-1] <= 0) & (lat[1:] > 0))[0]
        return (lon[crossing] + times_s[crossing] / 240) % 360

    assert node_from_sun_deg(100) == pytest.approx(node_from_sun_deg(1), abs=0.3)


def test_an_oval_orbit_follows_keplers_laws():
    sat = node(kind="meo", altitude_km=26562 - 6378.137, eccentricity=0.74, inclination_deg=63.4, perigee_deg=270)
    radii_km = (
        np.linalg.norm(sat.position_m(np.array([0, 0.5, (np.pi / 2 - 0.74) / (2 * np.pi)]) * 43082), axis=1) / 1e3
    )
    assert radii_km == pytest.approx([26562 * 0.26, 26562 * 1.74, 26562], rel=1e-3)
    assert ground_track(sat, [43082 / 2])[0] == pytest.approx(63.4, abs=0.1)


@pytest.mark.parametrize(("pattern", "apart_deg"), [("delta", 120), ("star", 60)])
def test_walker_planes_and_phasing(pattern, apart_deg):
    group = {"kind": "leo", "count": 12, "planes": 3, "inclination_deg": 90, "walker": pattern}
    level, phased = (world({"s": group | {"phasing": phasing}}).nodes for phasing in (0, 1))
    assert (ground_track(level["s-4"], 0)[1] - ground_track(level["s-0"], 0)[1]) % 360 == pytest.approx(apart_deg)
    assert [ground_track(phased[f"s-{n}"], 0)[0][0] for n in (0, 1, 4, 8)] == pytest.approx([0, 90, 30, 60], abs=0.2)
