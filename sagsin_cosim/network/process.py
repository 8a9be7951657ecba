"""The simulator process, and the private socket to it."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import weakref
from pathlib import Path

import zmq

from sagsin_cosim.errors import SimulatorError

LOG_NAME = "ns3.log"
POLL_MS = 100
LOG_LINES_SHOWN = 25
# The simulator needs no BLAS threads, and makes and walks through many small objects all over its heap.
_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "GLIBC_TUNABLES": "glibc.malloc.tcache_count=256:glibc.malloc.hugetlb=1"}


def _release(process: subprocess.Popen[bytes], socket_dir: str) -> None:
    process.kill()
    process.wait()
    shutil.rmtree(socket_dir, ignore_errors=True)


class SimulatorProcess:
    """Requests and replies strictly alternate. Any thread may call `kill`."""

    def __init__(self, out_dir: Path) -> None:
        self._log_path = out_dir / LOG_NAME
        # Only the owner may enter this folder. A socket's path has at most 107 bytes, which TMPDIR may exceed.
        socket_dir = tempfile.mkdtemp(prefix="sagsin-", dir="/tmp")
        endpoint = f"ipc://{socket_dir}/bridge"
        with self._log_path.open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "ns3_scenarios", endpoint, "--owner", str(os.getpid())],
                stdin=subprocess.DEVNULL,
                stderr=log,
                env={**_ENVIRONMENT, **os.environ},
                start_new_session=True,  # Ctrl-C is the controller's to handle
            )
        self._release = weakref.finalize(self, _release, self._process, socket_dir)
        self._lock = threading.Lock()
        self._context = zmq.Context()
        self._socket = self._context.socket(zmq.REQ)
        self._socket.linger = 0
        self._socket.reconnect_ivl = 10
        self._socket.connect(endpoint)

    @property
    def pid(self) -> int:
        return self._process.pid

    def request(self, message: bytes) -> None:
        with self._lock:
            self.raise_if_ended()
            self._socket.send(message)

    def reply(self) -> bytes:
        with self._lock:
            while self._socket.closed or not self._socket.poll(POLL_MS):
                # A last reply may have come just before the end.
                if self._process.poll() is not None and (self._socket.closed or not self._socket.poll(POLL_MS)):
                    self.raise_if_ended()
            return self._socket.recv()

    def raise_if_ended(self) -> None:
        status = self._process.poll()
        if status is None:
            return
        if not self._release.alive:
            raise SimulatorError("The network has been closed.")
        how = f"was ended by {signal.Signals(-status).name}" if status < 0 else f"exited with status {status}"
        lines = self._log_path.read_text(errors="replace").strip().splitlines()[-LOG_LINES_SHOWN:]
        raise SimulatorError("\n".join([f"The ns-3 process {how}.", *lines]))

    def kill(self) -> None:
        self._release()
        with self._lock:
            self._context.destroy()
        if self._log_path.is_file() and not self._log_path.stat().st_size:
            self._log_path.unlink(missing_ok=True)
