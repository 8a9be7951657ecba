"""For the cases that test_cluster.py runs inside a network namespace."""

import contextlib
import fcntl
import os
import socket
import struct
import time

import psutil
import pytest

_SET_FLAGS, _UP = 0x8914, 1


def enter():
    """Refuses to go on anywhere else."""
    with socket.socket() as any_socket:
        if any(found.isup for name, found in psutil.net_if_stats().items() if name != "lo") or (
            "RAY_TMPDIR" not in os.environ
        ):
            pytest.exit("Run tests/cluster/test_cluster.py, which makes a namespace for these cases.", 1)
        fcntl.ioctl(any_socket, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))


def is_running(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def soon(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)
