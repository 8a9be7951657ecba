"""Runs a command, and takes its time and the peak memory of all its processes together."""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

HERE = Path(__file__).resolve().parent
BIN = Path(sys.executable).parent


@dataclass(frozen=True)
class Measurement:
    wall_s: float
    peak_mb: float
    said: dict[str, Any]  # the JSON line that it printed last, if any

    @property
    def seconds(self) -> float:
        return self.said.get("seconds", self.wall_s)


def measure(*command: str | Path) -> Measurement:
    """The command runs in a scratch folder. Memory is the sum of each process's own peak."""
    peaks_kb: dict[int, int] = {}
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as output:
        started_s = time.perf_counter()
        process = psutil.Popen(command, cwd=scratch, stdout=output, stderr=subprocess.STDOUT)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error, OSError, IndexError):  # a process may end as we look
                for each in process, *process.children(recursive=True):
                    peaks_kb[each.pid] = int(Path(f"/proc/{each.pid}/status").read_text().split("VmHWM:")[1].split()[0])
            with contextlib.suppress(psutil.TimeoutExpired):
                process.wait(0.1)
        wall_s = time.perf_counter() - started_s
        output.seek(0)
        text = output.read()
    if process.returncode:
        raise RuntimeError(f"{command} failed:\n{text}")
    said = [json.loads(line) for line in text.splitlines() if line.startswith('{"')]
    return Measurement(wall_s, sum(peaks_kb.values()) / 1024, said[-1] if said else {})
