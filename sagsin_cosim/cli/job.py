"""One job of a sweep, in whichever process and on whichever machine the launcher puts it."""

import itertools
import json
import os
import shlex
import signal
import threading
import time
from contextlib import chdir, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from filelock import FileLock
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from sagsin_cosim.cli.command import Command
from sagsin_cosim.cli.exits import collect_garbage_less_often, describe
from sagsin_cosim.errors import SagsinError
from sagsin_cosim.results import layout
from sagsin_cosim.results.files import replace_bytes
from sagsin_cosim.results.headline import headline

_INDEX = "jobs.json"
_ATTEMPT = ".attempt"
LOG = "sweep.log"


@dataclass(frozen=True)
class Job:
    """Hydra's task function. It never raises, as that would stop other jobs: it returns whether the run finished."""

    command: Command
    sweep_dir: Path
    working_dir: Path  # where the command was typed
    parent_pid: int
    launch: str  # tells this command's attempts from an earlier one's

    def __call__(self, cfg: DictConfig) -> bool:
        collect_garbage_less_often()
        hydra = HydraConfig.get()
        if "joblib" in hydra.launcher._target_ and os.getpid() != self.parent_pid:
            _follow_parent(self.parent_pid)
        overrides = list(hydra.overrides.task)
        folder = Path(hydra.runtime.output_dir)
        try:
            folder = self._claim(os.path.relpath(folder, self.sweep_dir), overrides)
            # Slurm starts a job again when its time is up, as often as the user allows.
            if "submitit" not in hydra.launcher._target_ and (known := self._earlier_outcome(folder)) is not None:
                return known
            verb = "skipped" if layout.is_finished(folder) else "resumed" if layout.is_run(folder) else "finished"
            cfg.resume = str(folder) if layout.is_run(folder) else None
            with chdir(self.working_dir):
                self.command.run(cfg, folder, overrides, False)
            self._note(folder, "finished")
        except Exception as error:
            self._log("FAILED", folder, overrides, describe(error))
            with suppress(SagsinError, OSError):  # the disk may be what failed
                self._note(folder, "failed")
                if not layout.is_finished(folder):
                    replace_bytes(folder / layout.ERROR, describe(error).encode())
            return False
        figures = list(headline(layout.read_json(folder / layout.SUMMARY)).items())[:3]
        self._log(verb, folder, overrides, ", ".join(f"{label.lower()} {text}" for label, text in figures))
        return True

    def _claim(self, proposed: str, overrides: list[str]) -> Path:
        """The folder that these overrides had before, else a free one: adding a seed shifts Hydra's numbers."""
        index_path, key = self.sweep_dir / _INDEX, shlex.join(sorted(overrides))
        with self._lock():
            names = layout.read_json(index_path) if index_path.exists() else {}
            if key not in names:
                taken = set(names.values())
                candidates = itertools.chain([proposed], map(str, itertools.count()))
                names[key] = next(n for n in candidates if n not in taken and not layout.is_run(self.sweep_dir / n))
                replace_bytes(index_path, json.dumps(names, indent=0).encode())
        folder = self.sweep_dir / names[key]
        folder.mkdir(parents=True, exist_ok=True)
        layout.write_overrides(folder, overrides)
        return folder

    def _earlier_outcome(self, folder: Path) -> bool | None:
        """A worker's death makes the launcher start jobs again. One that was under way gets a second chance."""
        path = folder / _ATTEMPT
        launch, _, state = path.read_text().partition(" ") if path.exists() else ("", "", "")
        state = state if launch == self.launch else ""
        if state in ("finished", "failed"):
            return state == "finished"
        if state == "restarted":
            raise SagsinError("A worker process died twice during this run. It may have run out of memory.")
        self._note(folder, "restarted" if state else "started")
        return None

    def _note(self, folder: Path, state: str) -> None:
        (folder / _ATTEMPT).write_text(f"{self.launch} {state}")

    def _log(self, verb: str, folder: Path, overrides: list[str], remark: str) -> None:
        """The command follows this file, so that news of a job reaches it at once from any machine."""
        line = f"{verb:<8} #{folder.name} {' '.join(overrides)}: {remark}\n"
        try:
            with self._lock(), (self.sweep_dir / LOG).open("ab") as file:
                file.write(line.encode())
        except OSError:
            print(line, end="", flush=True)

    def _lock(self) -> FileLock:
        return FileLock(self.sweep_dir / ".jobs.lock")


@cache
def _follow_parent(parent_pid: int) -> None:
    """Leave Ctrl-C to the command, which ends its workers, and end with it if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent_pid:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
