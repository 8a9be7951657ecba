"""What the commands show while they run, and when they end."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sagsin_cosim.results.reports.headline import headline
from sagsin_cosim.results.store import layout
from sagsin_cosim.results.store.migrations import read_summary

LABEL_WIDTH = 21
_SECONDS_BETWEEN_LOG_LINES = 2.0


def print_progress(text: str) -> None:
    with suppress(OSError):  # a run goes on when nobody reads its output any more
        print(text, end="", flush=True)


@contextmanager
def progress_bar(unit: str, total: object, shown: bool) -> Iterator[Callable[[int, str], None]]:
    """Yields a function of how many are done, and a remark. A log file gets a line now and then, not a bar."""
    known_total = total if isinstance(total, int) else None
    if shown and sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

        remarks = TextColumn("{task.description}", markup=False)  # a user's score may have brackets in its name
        columns = (unit, MofNCompleteColumn(), BarColumn(), TimeElapsedColumn(), remarks)
        with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
            task = bar.add_task("starting", total=known_total)
            yield lambda done, remark: bar.update(task, completed=done, description=remark)
        return
    last_line_s = time.monotonic()

    def log(done: int, remark: str) -> None:
        nonlocal last_line_s
        if shown and time.monotonic() - last_line_s >= _SECONDS_BETWEEN_LOG_LINES:
            last_line_s = time.monotonic()
            print_progress(f"{unit} {done}{f'/{known_total}' if known_total else ''}: {remark}\n")

    yield log


def print_closing_summary(folder: Path) -> None:
    summary = read_summary(folder)
    for label, text in {**headline(summary), "Results": folder, "Report": folder / layout.REPORT}.items():
        print(f"{label:<{LABEL_WIDTH - 1}} {text}")
    for warning in summary["warnings"]:
        print(f"Warning: {warning}")
