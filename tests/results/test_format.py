"""format-1/ is a real run's folder, without its report. Never make it again: it stands for what users have on disk."""

import shutil
from pathlib import Path

import pytest
import safetensors.numpy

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


def test_its_checkpoint_holds_the_final_model(kept):
    with RunFolder.reopen(kept) as folder:
        arrays = folder.read_checkpoint().arrays
        model = safetensors.numpy.load_file(kept / "model.safetensors")
        folder.restore()
    assert {float(value) for array in model.values() for value in array.flat} <= {
        float(value) for array in arrays.values() for value in array.flat
    }
    assert len(RunData(kept).transfers) == 8


def test_its_reports_are_built(kept):
    write_report(kept)
    write_report(kept.parent)
    assert "Accuracy against largest ε" in (kept / "report.html").read_text()
    assert "12.4%" in (kept.parent / "report.html").read_text()
