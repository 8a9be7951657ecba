"""A sweep, from the side of the command that launches it."""

import os
import shlex
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hydra._internal.hydra import Hydra
from hydra.errors import HydraException
from omegaconf import DictConfig

from sagsin_cosim.cli.command import Command
from sagsin_cosim.cli.exits import describe
from sagsin_cosim.cli.job import LOG, Job
from sagsin_cosim.cli.overrides import merged, quoted
from sagsin_cosim.errors import InputError, SagsinError
from sagsin_cosim.results import layout
from sagsin_cosim.results.files import writing


def run_sweep(command: Command, app: Hydra, cfg: DictConfig) -> None:
    if cfg.get("resume"):
        raise InputError("resume= is for one run. To go on with a sweep, run it again with the same hydra.sweep.dir=.")
    named_run_dir = any(override.startswith("hydra.run.dir=") for override in cfg.hydra.overrides.hydra)
    named_sweep_dir = any(override.startswith("hydra.sweep.dir=") for override in cfg.hydra.overrides.hydra)
    chosen = cfg.hydra.run.dir if named_run_dir and not named_sweep_dir else cfg.hydra.sweep.dir
    folder = Path(chosen).expanduser().absolute()
    if layout.is_run(folder):
        raise InputError(f"{folder} holds a single run. Name another folder with hydra.sweep.dir=.")
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / LOG).touch()
    # Workers may start in another directory, so they get the folder as an absolute path.
    folder_override = f"hydra.sweep.dir={quoted(str(folder))}"
    overrides = merged([*cfg.hydra.overrides.hydra, *cfg.hydra.overrides.task], [folder_override])
    again = f"Run the same command with {shlex.quote(f'hydra.sweep.dir={folder}')} to go on; finished runs are kept."
    print(f"Sweep in {folder}", flush=True)
    try:
        with _following(folder / LOG):
            job = Job(command, folder, Path.cwd(), os.getpid())
            batches = app.multirun(cfg.hydra.job.config_name, job, overrides)
    except KeyboardInterrupt as stop:
        stop.add_note(again)
        raise
    except HydraException:
        raise
    except Exception as error:
        _report(folder)
        raise SagsinError(f"The launcher failed: {describe(error)}\n{again}") from error
    _report(folder)
    finished = [result.return_value for batch in batches or () for result in batch]
    if not all(finished):
        raise SagsinError(f"{finished.count(False)} of {len(finished)} runs failed; see {folder / LOG}.\n{again}")


def _report(folder: Path) -> None:
    from sagsin_cosim.cli.report import write_report

    if layout.find_runs(folder):
        write_report(folder)


@contextmanager
def _following(log: Path) -> Iterator[None]:
    """Show what the jobs add to the log."""
    done = threading.Event()

    def follow(offset: int) -> None:
        last = False
        while not last:
            last = done.wait(0.2)
            with log.open("rb") as file:  # opened anew, or a network file system would serve its cache
                file.seek(offset)
                lines = [line for line in file if line.endswith(b"\n")]
            offset += sum(map(len, lines))
            print(b"".join(lines).decode(), end="", flush=True)

    thread = threading.Thread(target=follow, args=[log.stat().st_size], daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
