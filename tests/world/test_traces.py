from pathlib import Path

import numpy as np
import pytest
from world.worlds import at, contacts_s, pair

from sagsin_cosim.errors import InputError

LTE = Path(__file__).parents[3] / "shared/data/ATT-LTE-driving-2016.up"


def traced(tmp_path, text, **keys):
    (path := tmp_path / "trace").write_bytes(text.encode())
    return pair({"kind": "vehicle"}, "radio", trace={"file": str(path), **keys}).arcs[0]


def bits_until(arc, end_ns):
    time_ns = bits = 0
    while time_ns < end_ns:
        window = arc.profile.window(time_ns)
        bits += window.rate_bps @ np.diff(np.append(window.start_ns, window.end_ns).clip(max=end_ns)) / 1e9
        time_ns = window.end_ns
    return bits


def test_mahimahi_frames_become_rates_and_loop(tmp_path):
    arc = traced(tmp_path, "0\r\n2\r\n2\r\n\r\n3\r\n7\r\n")
    assert [at(arc, ms / 1000).rate_bps for ms in (0, 2.5, 3, 7, 70_003)] == [12e6, 12e6, 6e6, 12e6, 6e6]
    assert bits_until(arc, 7 * 10**10) == pytest.approx(10_000 * 5 * 12_000)


@pytest.mark.skipif(not LTE.exists(), reason="needs a measured trace")
def test_a_measured_trace_keeps_every_frame():
    times_ms = np.loadtxt(LTE, dtype=int)
    arc = pair({"kind": "vehicle"}, "radio", trace=str(LTE)).arcs[0]
    assert bits_until(arc, 3 * int(times_ms[-1]) * 10**6) == pytest.approx(3 * len(times_ms) * 12_000)


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("time_s,rate_mbps\n0,1.5\n2,0\n4,3", {}),
        ("Drive 7, 2024\n\nTime (ms);Rate (Mbit/s)\n1000;1,5\n3000;0\n5000;3\n", {}),
        ("t\trate\n0\t1500 kbps\n2\t0\n4\t375kB/s", {}),
        (
            "timestamp,down,up\n2024-04-19 23:59:58,9,1.5\n2024-04-20 00:00:00,9,0\n2024-04-20 0:00:02,9,3",
            {"column": "UP", "unit": "Mbps"},
        ),
        ("rate_bps\n1500000\n0\n3000000", {"step": "2s"}),
    ],
)
def test_tables_of_rates(tmp_path, text, keys):
    arc = traced(tmp_path, text, **keys)
    assert [at(arc, time_s).rate_bps for time_s in (0, 1.9, 2, 5.9, 6, 600_004)] == [1.5e6, 1.5e6, 0, 3e6, 1.5e6, 3e6]


def test_a_silent_direction_takes_the_other_down():
    there, back = {"rates": ["1Mbps", 0], "step": "3s"}, {"rates": [0, "2Mbps", "4Mbps"], "step": "2s", "offset_s": 2}
    arcs = pair({"kind": "ground"}, "wired", trace=there, trace_back=back, outages_s=[[7, 8]]).arcs
    assert contacts_s(arcs[0], 12).tolist() == contacts_s(arcs[1], 12).tolist() == [[0, 3], [6, 7], [8, 9]]
    assert [at(arc, 2.5).rate_bps for arc in arcs] == [1e6, 4e6]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("5\n3\n", "3 comes after 5"),
        ("", "is empty"),
        ("0", "last timestamp"),
        ("timestamp,rate_bps\n1713543780000,5", "Name the unit"),
        ("0 5\n1 6", "column names"),
        ("0,5\n1,6", "column names"),
        ("time,rate\n0,5", "no clear unit"),
        ("TIME,RATE_MBPS\n0,5", "no clear unit"),
        ("time,up,down\n0,5,6", "set `column`"),
        ("rate_bps\n5", "`step`"),
        ("time,rate_bps\n0,5\n0,6", "line 3: the time does not rise"),
        ("time,rate_bps\n0,-5", "outside the range"),
        ("time,rate_bps\n01/02/2024 10:00,5", "year first"),
        ("time,rate_bps\n" + "".join(f"2024-01-0{day} 00:00:0{s},5\n" for day in (1, 2) for s in (0, 1, 2)), "pauses"),
    ],
)
def test_faults_are_named(tmp_path, text, message):
    with pytest.raises(InputError, match=f"links.x.trace.*{message}"):
        traced(tmp_path, text)
