"""format-1/ is a real run's folder, without its report. Never make it again: it stands for what users have on disk."""

import shutil
from pathlib import Path

import pytest

from sagsin_cosim.cli.report import write_report
from sagsin_cosim.results.folder import RunFolder
from sagsin_cosim.results.reader import RunData


@pytest.fixture
def kept(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "run")


def test_its_tables_are_read(kept):
    run = RunData(kept)
    assert run.rounds.accuracy.tolist() == [0.111, 0.124]
    assert run.transfers.groupby("direction").bytes.sum().to_dict() == {"down": 12944, "up": 12944}
    assert run.clients.energy_j.sum() == pytest.approx(run.summary["energy_j"])


def test_it_goes_back_to_its_checkpoint_after_the_first_round(kept):
    with RunFolder.reopen(kept) as folder:
        checkpoint = folder.read_checkpoint()
        folder.restore()
    assert checkpoint.state["learned"]["accuracy"] == 0.111
    assert {array.size for array in checkpoint.arrays.values()} == {784 + 1 + 10 + 10}
    assert (len(RunData(kept).rounds), len(RunData(kept).transfers), RunData(kept).summary) == (1, 4, {})


def test_its_reports_are_built(kept):
    write_report(kept)
    write_report(kept.parent)
    assert "Accuracy against largest ε" in (kept / "report.html").read_text()
    assert "12.4%" in (kept.parent / "report.html").read_text()
