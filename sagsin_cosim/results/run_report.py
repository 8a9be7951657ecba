"""The report of one run."""

from pathlib import Path

from sagsin_cosim.results.reader import RunData


class _Page:
    def __init__(self, run: RunData) -> None:
        self.run = run

    def write(self, path: Path) -> None:
        path.write_text(self.run.rounds.to_html())


def run_page(run: RunData) -> _Page:
    return _Page(run)
