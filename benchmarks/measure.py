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


def best_in_turn(commands: list[tuple[str | Path, ...]], repeats: int) -> list[Measurement]:
    """Each command's fastest run. They take turns, as a shared machine's speed drifts."""
    turns = [[measure(*command) for command in commands] for _ in range(repeats)]
    return [min(side, key=lambda each: each.seconds) for side in zip(*turns, strict=True)]


def measure(*command: str | Path) -> Measurement:
    """The command runs in a scratch folder. Memory is the highest sum of the peaks of processes that live together."""
    peak_kb = 0
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as output:
        started_s = time.perf_counter()
        process = psutil.Popen(command, cwd=scratch, stdout=output, stderr=subprocess.STDOUT)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error, OSError, IndexError):  # a process may end as we look
                statuses = [
                    Path(f"/proc/{each.pid}/status").read_text()
                    for each in (process, *process.children(recursive=True))
                ]
                peak_kb = max(peak_kb, sum(int(status.split("VmHWM:")[1].split()[0]) for status in statuses))
            with contextlib.suppress(psutil.TimeoutExpired):
                process.wait(0.1)
        wall_s = time.perf_counter() - started_s
        output.seek(0)
        text = output.read()
    if process.returncode:
        raise RuntimeError(f"{command} failed:\n{text}")
    said = [json.loads(line) for line in text.splitlines() if line.startswith('{"')]
    return Measurement(wall_s, peak_kb / 1024, said[-1] if said else {})
