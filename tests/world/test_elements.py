import json

import numpy as np
import pytest
from sgp4.api import Satrec
from sgp4.exporter import export_omm
from validation.world_checks import EPOCH, made_up_tle
from world.worlds import contacts_s, place, world

from sagsin_cosim.errors import InputError

ONE, TWO, ALPHA5 = made_up_tle(90001), made_up_tle(90002, inclination_deg=53), made_up_tle(100123, 15.1)
TLE = "SAT ONE\n{}\n{}\nSAT TWO\n{}\n{}\nOTHER [DTC]\n{}\n{}\n".format(*ONE, *TWO, *ALPHA5)
OMM = [export_omm(Satrec.twoline2rv(*lines), name) for name, lines in (("SAT ONE", ONE), ("SAT TWO", TWO))]


def omm_csv(delimiter):
    return "\n".join(delimiter.join(map(str, row)) for row in (OMM[0], *(record.values() for record in OMM)))


def omm_xml():
    segments = ("".join(f"<{key}>{value}</{key}>" for key, value in record.items()) for record in OMM)
    return (
        '<ndm xmlns="urn:ccsds">' + "".join(f"<segment><data>{each}</data></segment>" for each in segments) + "</ndm>"
    )


def satellites(tmp_path, text, epoch=EPOCH, links=None, **keys):
    (path := tmp_path / "Orbits.TXT").write_bytes(text.encode())
    return world({"sat": {"kind": "leo", "elements": str(path), **keys}}, links, epoch=epoch)


@pytest.mark.parametrize(
    ("text", "select"),
    [
        ("\ufeff" + TLE.replace("\n", "   \r\n\r\n"), "sat  two"),
        ("Saved on Monday\n\n" + TLE.replace("SAT", "0 SAT"), "SAT TWO"),
        ("\n".join([*ONE, *TWO]), 90002),
        (TLE + TLE, "090002"),
        (json.dumps(OMM), "SAT TWO"),
        (json.dumps({key: str(value) for key, value in OMM[1].items()}), None),
        (omm_csv(","), 90002),
        ("A title\n" + omm_csv(";").lower().replace("2026-04-27t", "2026/4/27 "), "SAT TWO"),
        (omm_xml(), "SAT TWO"),
        ("\n".join(f"{key} = {value}" for record in OMM for key, value in record.items()), "SAT TWO"),
    ],
    ids=range(10),
)
def test_every_format_gives_the_same_orbit(tmp_path, text, select):
    clean = satellites(tmp_path, "\n".join(TWO)).nodes["sat"]
    np.testing.assert_allclose(
        place(satellites(tmp_path, text, select=select).nodes["sat"], 5000), place(clean, 5000), atol=1
    )


@pytest.mark.parametrize(
    ("keys", "names"),
    [
        ({}, ["sat-0", "sat-1", "sat-2"]),
        ({"select": "SAT*"}, ["sat-0", "sat-1"]),
        ({"select": "*[DTC]"}, ["sat-0"]),
        ({"select": "A0123"}, ["sat"]),
        ({"select": [100123, "SAT ONE"]}, ["sat-0", "sat-1"]),
        ({"exclude": 90001}, ["sat-0", "sat-1"]),
        ({"count": 1}, ["sat-0"]),
    ],
)
def test_selection(tmp_path, keys, names):
    assert list(satellites(tmp_path, TLE, **keys).nodes)[1:] == names


@pytest.mark.parametrize(
    ("revs_a_day", "eccentricity", "metres"), [(15.5, 0.001, 10), (2.006, 0.7, 150), (1.003, 0, 10)]
)
def test_interpolated_positions_stay_close_to_sgp4(tmp_path, revs_a_day, eccentricity, metres):
    lines, times_s = made_up_tle(revs_a_day=revs_a_day, eccentricity=eccentricity), np.arange(0, 86400, 7.0)
    exact_m = 1000 * Satrec.twoline2rv(*lines).sgp4_array(np.full(len(times_s), 2461157.5), times_s / 86400)[1]
    ours_m = satellites(tmp_path, "\n".join(lines)).nodes["sat"].position_m(times_s)
    np.testing.assert_allclose(ours_m[:, 2], exact_m[:, 2], atol=metres)
    np.testing.assert_allclose(np.hypot(*ours_m.T[:2]), np.hypot(*exact_m.T[:2]), atol=metres)


def test_the_epoch_defaults_to_the_day_of_the_elements(tmp_path):
    default, stated = (satellites(tmp_path, TLE, epoch).nodes["sat-0"] for epoch in (None, EPOCH))
    assert (place(default, 99) == place(stated, 99)).all()


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        (TLE[:-30], {}, "line 9.*truncated"),
        (TLE[:-70], {}, "truncated"),
        (TLE[:-67], {}, "truncated"),
        (TLE[:-140], {}, "truncated"),
        (TLE.replace(ONE[1] + "\n", ""), {}, "line 2 of an element set is missing"),
        (TLE.replace("86.4", "86.5"), {}, "checksum"),
        ("\n".join([ONE[0], TWO[1]]), {}, "different satellites"),
        (json.dumps(OMM)[:-20], {}, "truncated"),
        (omm_xml()[:-20], {}, "truncated"),
        (omm_csv(",")[:-60], {}, "line 3"),
        (json.dumps([OMM[0] | {"ECCENTRICITY": 2}]), {}, "not that of an Earth orbit"),
        ("No GP data found", {}, "holds no orbital elements"),
        (TLE, {"select": "SAT"}, r"select: 'SAT' is ambiguous.*SAT ONE \(90001\)"),
        (TLE.replace("SAT TWO", "SAT ONE"), {"select": "SAT ONE"}, "ambiguous"),
        (TLE, {"select": "SAT TWOO"}, "Did you mean 'SAT TWO'"),
        (TLE, {"epoch": "2027-01-01"}, "249 days from the scenario's epoch"),
        (TLE, {"altitude_km": 500}, "no effect beside elements"),
        ("\n".join(made_up_tle(revs_a_day=16.3, drag=0.01)), {"epoch": "2026-05-20"}, "decayed"),
    ],
    ids=range(18),
)
def test_faults_are_named(tmp_path, text, keys, message):
    with pytest.raises(InputError, match=message):
        satellites(tmp_path, text, **keys)


def test_a_satellite_that_decays_during_the_run_stays_gone(tmp_path, caplog):
    link = {"type": "satellite", "ends": ["sat", "server"]}
    built = satellites(tmp_path, "\n".join(made_up_tle(revs_a_day=15.9, drag=0.01)), links={"pass": link})
    last_contact_days = contacts_s(built.arcs[0], 20 * 86400)[-1, 1] / 86400
    assert 3 < last_contact_days < 15
    assert np.isnan(built.nodes["sat"].position_m(np.arange(15, 200, 0.1) * 86400)).all()
    assert caplog.text.count("decays") == 1
