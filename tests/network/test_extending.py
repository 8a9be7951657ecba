"""The examples of docs/extending-ns3.md, through the commands that it gives."""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    (tmp_path / "star.csv").write_text("start_s,src,dst,bytes\n0,client-0,server,1000000\n0,client-1,server,1000000\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path


def sagsin_net(*overrides, out="out"):
    command = [Path(sys.executable).with_name("sagsin-net"), *overrides, f"hydra.run.dir={out}"]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def ends_s(*overrides, out="out"):
    done = sagsin_net(*overrides, out=out)
    assert done.returncode == 0, done.stderr
    transfers = rows(f"{out}/transfers.csv")
    assert {row["status"] for row in transfers} == {"delivered"}
    return [float(row["end_s"]) for row in transfers]


def test_a_congestion_control_over_a_bent_pipe(folder):
    study = ["scenario=file", "scenario.path=bent_pipe.yaml", "sends=bent_pipe_sends.csv", "transport=tcp"]
    study += ["network.load=[queue_aware_tcp.cc]", "transport.congestion=TcpQueueAware"]
    study += ["network.traces=[CongestionWindow]"]
    windows = []
    for tolerance in 1.2, 10:
        out = f"tolerance-{tolerance}"
        assert ends_s(*study, f"+network.attributes.TcpQueueAware.Tolerance={tolerance}", out=out)[0] > 160
        windows.append([float(row["value"]) for row in rows(f"{out}/traces/CongestionWindow.csv")])
        assert "CongestionWindow" in Path(out, "report.html").read_text()
    assert max(windows[0]) < max(windows[1]) / 2
    assert len(list(folder.glob("cache/*/compiled/*.so"))) == 1
    network = json.loads(Path(out, "summary.json").read_text())["network"]
    assert list(network["user_files"]) == [str(folder / "queue_aware_tcp.cc")]
    assert "libns3" in network["ns3_library"]


def test_a_compilers_error_is_shown_plainly(folder):
    Path("broken.cc").write_text("int answer() { return forty_two; }\n")
    done = sagsin_net("scenario=star", "sends=star.csv", "network.load=[broken.cc]")
    assert done.returncode != 0
    assert "broken.cc:1" in done.stderr
    assert "forty_two" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_link_type(folder):
    Path("bus.csv").write_text("start_s,src,dst,bytes\n0,bench-0,server,1000000\n5,server,bench-2,1000000\n")
    first_s, second_s = ends_s("scenario=file", "scenario.path=ethernet_bus.yaml", "sends=bus.csv")
    frame_s = (1483 + 10 + 18) * 8 / 10e6 + 9.6e-6  # with LTP's header, Ethernet's, and the gap
    assert (first_s, second_s - 5) == pytest.approx([1e6 / 1483 * frame_s] * 2, rel=0.01)


def test_a_setup_hook_on_ns3s_full_bindings(folder):
    hook = "network.setup={_target_: video_call.setup, link: access, rate: 4Mbps}"
    beside_call_s, alone_s = ends_s("scenario=star", "scenario.rate=10Mbps", "sends=star.csv", hook)
    assert (beside_call_s, alone_s) == pytest.approx((8 / 6, 8 / 10), rel=0.03)


def test_a_transport(folder):
    fountain = ["network.load=[fountain_transport.cc]", "transport.name=ns3::FountainTransport"]
    times_s = ends_s("scenario=star", "scenario.loss=0.2", "scenario.delay=1s", "sends=star.csv", *fountain)
    assert times_s == pytest.approx([1 + 8 / 50 / 0.8] * 2, rel=0.01)  # no round trip is spent on the losses


def test_a_training_loop(folder):
    said = subprocess.check_output([sys.executable, "own_training_loop.py"], text=True)
    assert float(said.split()[-1]) < 0.2


def test_a_sweep_does_not_pass_off_runs_of_edited_files(folder):
    Path("bus.csv").write_text("start_s,src,dst,bytes\n0,bench-0,server,1000\n")
    sweep = ["-m", "network=analytic", "scenario=file", "scenario.path=ethernet_bus.yaml", "sends=bus.csv", "seed=0,1"]
    assert sagsin_net(*sweep).returncode == 0
    for name in "bus.csv", "ethernet_bus.py":
        before = Path(name).read_text()
        Path(name).write_text(before + "\n")
        done = sagsin_net(*sweep)
        assert done.returncode == 1
        assert f"{name} changed after the run" in done.stdout + done.stderr
        Path(name).write_text(before)
    assert sagsin_net(*sweep).returncode == 0
