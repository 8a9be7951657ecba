"""This process's one connection to Ray."""

import importlib
import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from sagsin_cosim.core.errors import InputError, MachineError

_CONNECT_S = 10
# Ray reads these as it is imported, and so does each process that it starts.
_ON_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # on Linux too
# Even with statistics off, a new cluster asks the clouds' metadata services where it runs. A proxy with no host
# fails those requests before they are sent.
_SILENT = {"RAY_USAGE_STATS_ENABLED": "0", "http_proxy": "none://", "no_proxy": ""}

_lock = threading.Lock()
_runs = 0  # that share a connection which one of them made


def import_ray(address: str | None) -> Any:
    try:
        with _environment(_ON_LOOPBACK if _may_start(address) else {}):
            return importlib.import_module("ray")
    except ModuleNotFoundError as error:
        raise InputError(
            f'engine=ray needs the package {error.name}. In the clone, run: pip install ".[cluster]"'
        ) from error


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """A connection that the caller's own program made is used, and left open."""
    global _runs
    ray = import_ray(address)
    with _lock:
        if is_new := not ray.is_initialized():
            _connect(ray, address)
        elif address not in (None, "auto") and not (address == "local" and _runs):
            _refuse_another(address, ray.get_runtime_context().gcs_address)
        _runs += (is_ours := is_new or _runs > 0)
    try:
        yield
    finally:
        with _lock:
            _runs -= is_ours
            if is_ours and not _runs:
                with _keeping_sigterm():
                    ray.shutdown(wait_for_processes=True)


def _named(address: str | None) -> str | None:
    """Where Ray would look, in its order. None: no cluster is known."""
    if address not in (None, "auto"):
        return address
    noted = Path(os.environ.get("RAY_TMPDIR") or os.environ.get("TMPDIR") or "/tmp", "ray", "ray_current_cluster")
    with suppress(OSError):
        address = noted.read_text().strip() or address  # by `ray start`
    return os.environ.get("RAY_ADDRESS") or address


def _may_start(address: str | None) -> bool:
    return _named(address) in (None, "local")


def _connect(ray: Any, address: str | None) -> None:
    named, may_start = _named(address), _may_start(address)
    try:
        if named and named not in ("auto", "local"):  # Ray would try for a quarter of an hour
            socket.create_connection(_host_and_port(named), _CONNECT_S).close()
        with _environment(_ON_LOOPBACK | _SILENT if may_start else {}), _keeping_sigterm():
            ray.init(named or "local", include_dashboard=False, logging_level=logging.ERROR)
    except InputError:
        raise
    except Exception as error:  # Ray has many kinds, Exception itself among them
        ray.shutdown()
        if may_start:
            raise MachineError(f"engine=ray: cannot start a cluster: {error}") from error
        raise MachineError(
            f"engine=ray: cannot join the cluster at {named}: {error}\n"
            "This machine must be one of its nodes: see `ray status`. engine.address=local starts one for this run."
        ) from error


def _host_and_port(address: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port and parts.netloc == address:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise InputError(
        f"engine.address, or else RAY_ADDRESS, must be auto, local or the HOST:PORT of the cluster's head, not"
        f" '{address}'. Run the command on a node of the cluster, and not through Ray's client or dashboard."
    )


def _refuse_another(address: str, present: str) -> None:
    if address != "local":
        (host, port), (present_host, present_port) = _host_and_port(address), _host_and_port(present)
        hosts = {found[4][0] for found in socket.getaddrinfo(host, port)}
        if port == present_port and hosts & {present_host, "127.0.0.1", "::1"}:
            return
    raise InputError(f"engine.address={address}: this process is connected to Ray at {present}. Leave the key out.")


@contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in (*values, "PYTHONBREAKPOINT")}  # Ray puts in its own debugger
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """Ray takes the signal over, and a run would end on it with no word on how to resume."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)
