"""`engine=ray`. Ray itself runs only in a network namespace that holds nothing but loopback."""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from learning.small import small_learner

from sagsin_cosim import load_config, run
from sagsin_cosim.core.errors import InputError
from sagsin_cosim.learning.hosts.cluster import Ray

HERE = Path(__file__).parent


def unshare():
    for flags in "-n", "-rn":
        if subprocess.run(f"unshare {flags} true", shell=True, capture_output=True).returncode == 0:
            return ["unshare", flags]
    pytest.skip("this machine lets us make no network namespace, and Ray must not run outside one")


@pytest.mark.parametrize("cases", ["on_two_nodes", "on_its_own"])
def test_in_a_namespace(cases):
    command = [*unshare(), sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", HERE / f"{cases}.py"]
    with tempfile.TemporaryDirectory() as scratch, Path(scratch, "log").open("w+") as log:  # short, for Ray's sockets
        env = {name: value for name, value in os.environ.items() if not name.startswith(("RAY_", "PYTEST_"))}
        env |= {"HOME": scratch, "RAY_TMPDIR": scratch, "RAY_USAGE_STATS_ENABLED": "0"}
        command.append(f"--basetemp={scratch}/tests")
        with subprocess.Popen(command, env=env, cwd=scratch, stdout=log, stderr=log, start_new_session=True) as process:
            try:
                process.wait(600)
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
        assert process.returncode == 0, Path(log.name).read_text()[-20_000:]


def test_without_ray_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(InputError, match=r'needs the package ray.*pip install ".\[cluster\]"'):
        small_learner(4, engine=Ray())


@pytest.mark.parametrize("typed", ["workers=0", "gpus=2", "gpus=1e-6", "wait=0", "wait=soon"])
def test_a_bad_key_is_named(typed, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(InputError, match=f"engine.{typed.partition('=')[0]}"):
        run(load_config(["scenario=star", "network=analytic", "engine=ray", f"engine.{typed}"]), tmp_path / "run")
