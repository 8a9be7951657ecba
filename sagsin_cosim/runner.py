"""Opens a run's folder, starts its network, and hands both to the study."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any

from sagsin_cosim import config
from sagsin_cosim.errors import InputError
from sagsin_cosim.inputs import input_digests, with_absolute_paths
from sagsin_cosim.results import layout
from sagsin_cosim.results.folder import RunFolder
from sagsin_cosim.results.records import RoundRecord
from sagsin_cosim.resume import continued_config, refuse_earlier_stop
from sagsin_cosim.settings import check_settings

if TYPE_CHECKING:
    from sagsin_cosim.results.reader import RunData


def run(cfg: Any, out_dir: str | Path | None = None, on_round: Callable[[RoundRecord], None] | None = None) -> RunData:
    """Run one co-simulation into `out_dir`, or go on with the one in `cfg.resume`.

    `on_round` is called with each row of rounds.csv once it is written.
    """
    started_at = perf_counter()
    values = with_absolute_paths(config.plain(cfg))
    resume = values.pop("resume", None)
    if resume is None and out_dir is None:
        raise InputError("run needs out_dir, the folder for its results, unless the config has resume.")
    path = Path(str(out_dir if resume is None else resume)).expanduser()
    settings = check_settings(values)
    with ExitStack() as stack:
        folder = stack.enter_context(RunFolder.create(path, values) if resume is None else RunFolder.reopen(path))
        if resume is not None:
            values = continued_config(folder.config, values, path, settings.mode.uploads_per_round)
            settings = dataclasses.replace(settings, values=values)
        folder.note_inputs(input_digests(values, settings.world.scenario))
        if layout.is_finished(path) and values == folder.config:
            return _results(path)
        # Before the simulator starts, as it writes its captures and traces anew.
        if resume is not None and values != folder.config:
            refuse_earlier_stop(settings.top, _results(path).rounds)
        network = stack.enter_context(closing(settings.backend.start(settings.world, settings.transport, folder.path)))
        # Only now, so that torch and the data load while the simulator does.
        from sagsin_cosim.study import Study

        study = Study(settings, network, folder, started_at)
        study.run(on_round or (lambda record: None), resumes=resume is not None)
    return _results(path)


def _results(path: Path) -> RunData:
    from sagsin_cosim.results.reader import RunData

    return RunData(path)
