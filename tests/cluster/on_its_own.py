"""Cases with no cluster running: the command starts one, or fails to find the one that it was told of."""

import ipaddress
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from cli.processes import SMALL_STUDY, results_of, started, wait_until
from cluster import namespace
from learning.small import small_learner

from sagsin_cosim import load_config, run
from sagsin_cosim.core.errors import InputError, MachineError
from sagsin_cosim.learning.hosts.cluster import Ray

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module", autouse=True)
def inside():
    namespace.enter()
    if shutil.which("ip"):  # an address that Ray would take for the machine's own, which leads nowhere
        subprocess.run(["ip", "address", "add", "192.0.2.1/32", "dev", "lo"], check=True)
        subprocess.run(["ip", "route", "add", "default", "dev", "lo", "src", "192.0.2.1"], check=True)


def test_its_own_cluster_is_private_and_ends_with_ctrl_c(tmp_path, monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    folder, own = tmp_path / "run", ["model._target_=own_model.EchoNet", "data._target_=own_model.echoes"]
    study = [each for each in SMALL_STUDY if not each.startswith("model.")] + own
    with started(
        "sagsin", *study, "engine=ray", "engine.workers=1", "rounds=9999", f"hydra.run.dir={folder}"
    ) as sagsin:
        rounds = folder / "rounds.csv"
        wait_until(lambda: rounds.exists() and len(rounds.read_text().splitlines()) > 3, sagsin)
        children = psutil.Process(sagsin.pid).children(recursive=True)
        assert sum(child.cmdline()[0].startswith("ray::Worker") for child in children) == 1
        hosts = {each.laddr.ip.removeprefix("::ffff:") for each in psutil.net_connections() if each.status == "LISTEN"}
        assert hosts and all(ipaddress.ip_address(host).is_loopback for host in hosts)
        os.killpg(sagsin.pid, signal.SIGINT)
        _, errors = sagsin.communicate(timeout=60)
    assert sagsin.returncode == 130 and "sagsin: stopped." in errors and "Traceback" not in errors
    namespace.soon(lambda: not any(map(namespace.is_running, children)), 10)
    log = Path(os.environ["RAY_TMPDIR"], "ray/session_latest/logs/dashboard.log").read_text()
    assert log.count("metadata request: Please check proxy URL") == 3 and "Usage reporting is disabled" in log
    assert "/ray/" not in (text := (folder / "run.json").read_text()) and "auth_token" not in text

    # It goes on under the other engine, to what that gives alone.
    last = f"rounds={len(rounds.read_text().splitlines()) + 1}"
    with started("sagsin", f"resume={folder}", "engine=local", last) as resumed:
        assert resumed.wait(120) == 0, resumed.communicate()
    assert results_of(folder) == results_of(run(load_config([*study, last]), tmp_path / "local").path)


@pytest.mark.parametrize(
    ("address", "kind", "message"),
    [
        ("127.0.0.1:1", MachineError, "cannot join the cluster at 127.0.0.1:1: .*refused"),
        ("ray://127.0.0.1:1", InputError, "not through Ray's client"),
        ("head", InputError, "must be auto, local or the HOST:PORT"),
        ("head:port", InputError, "must be auto, local or the HOST:PORT"),
    ],
)
def test_a_wrong_address_is_refused_at_once(address, kind, message, monkeypatch):
    with pytest.raises(kind, match=message):
        small_learner(4, engine=Ray(address))
    monkeypatch.setenv("RAY_ADDRESS", address)
    with pytest.raises(kind, match=message):
        small_learner(4, engine=Ray())
    assert not sys.modules["ray"].is_initialized()


def test_a_cluster_that_was_started_here_and_has_died_is_not_passed_over(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    (tmp_path / "ray").mkdir()
    (tmp_path / "ray" / "ray_current_cluster").write_text("127.0.0.1:2")
    with pytest.raises(MachineError, match=r"cannot join the cluster at 127\.0\.0\.1:2"):
        small_learner(4, engine=Ray())
