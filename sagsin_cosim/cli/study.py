"""`sagsin`: one co-simulation, or a sweep of them."""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING

from sagsin_cosim.cli.exits import clean_exit

if TYPE_CHECKING:
    from omegaconf import DictConfig

    from sagsin_cosim.results.records import RoundRecord


def run_study(cfg: DictConfig, folder: Path, overrides: list[str], show_progress: bool) -> None:
    from sagsin_cosim.cli.display import progress_bar
    from sagsin_cosim.results.reports.quantities import duration, score_text

    with progress_bar("Round", cfg.get("rounds"), show_progress) as show:
        from sagsin_cosim.experiment.runner import run_typed

        latest = ""

        def on_round(record: RoundRecord) -> None:
            nonlocal latest
            main, when = record.main_score, f"after {duration(record.time_ns / 1e9)}"
            if math.isnan(record.score):
                show(record.round, when + latest)
            else:
                score = f"{main.words} {score_text(main, record.score)}"
                latest = f" ({score} in round {record.round})"
                show(record.round, f"{score} {when}")

        run_typed(cfg, folder, on_round, overrides)


def main() -> None:
    with clean_exit("sagsin"):
        from sagsin_cosim.cli.application import run_command
        from sagsin_cosim.cli.command import Command

        run_command(Command("sagsin", "config", run_study))
