import shlex
import signal
from pathlib import Path

import pytest
from cli.processes import SMALL_STUDY, results_of, started, wait_until
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given, settings
from hypothesis import strategies as st

from sagsin_cosim.cli.overrides import merged, tolerant
from sagsin_cosim.results.reader import RunData


def test_a_stopped_run_says_how_to_go_on_and_then_ends_as_an_unbroken_one(command):
    with started("sagsin", *SMALL_STUDY, "rounds=60", "hydra.run.dir=my run") as process:
        wait_until(Path("my run/checkpoint.safetensors").exists, process)
        process.send_signal(signal.SIGTERM)
        _, err = process.communicate(timeout=60)
    assert process.returncode == 128 + signal.SIGTERM
    stopped, advice = err.splitlines()
    assert stopped == "sagsin: stopped."
    assert command("sagsin-report", "my run").status == 0

    resumed = command(*shlex.split(advice.removeprefix("To go on: ")))
    assert (resumed.status, resumed.err) == (0, "")
    assert f"{RunData('my run').summary['final_accuracy']:.1%}" in resumed.out
    assert command("sagsin", *SMALL_STUDY, "rounds=60", "hydra.run.dir=whole").status == 0
    assert results_of("my run") == results_of("whole")


def test_what_is_typed_with_resume_goes_on_top_of_the_first_command(command):
    assert command("sagsin", *SMALL_STUDY, "rounds=1", "hydra.run.dir=run").status == 0
    assert "seed: 0 in the folder, 5 now" in command("sagsin", "resume=run", "seed=5").err
    assert command("sagsin", "resume=run", "rounds=3").status == 0
    assert RunData("run").rounds["round"].tolist() == [1, 2, 3]
    assert RunData("run").overrides == [*SMALL_STUDY, "rounds=3"]

    report = Path("run/report.html").read_bytes()
    Path("run/report.html").unlink()
    assert command("sagsin-report", "run").status == 0
    assert Path("run/report.html").read_bytes() == report


def test_a_fault_in_the_users_code_names_its_place(command):
    Path("faulty_codec.py").write_text("def make():\n    return 1 / 0\n")
    ended = command("sagsin", *SMALL_STUDY, "codec._target_=faulty_codec.make")
    assert ended.status == 1
    assert len(ended.err.splitlines()) == 1
    assert "ZeroDivisionError" in ended.err
    assert "faulty_codec.py, line 2" in ended.err


def test_help_lists_the_groups(command):
    assert "network: analytic, ns3" in command("sagsin", "--help").out


def test_fetch_checks_every_name_before_it_downloads(command, monkeypatch):
    fetched = []
    monkeypatch.setattr("sagsin_cosim.learning.data.downloads.fetch", fetched.append)
    assert "Did you mean 'fashion_mnist'?" in command("sagsin-fetch", "mnist", "fashion-mnist").err
    assert command("sagsin-fetch").status == 0
    assert fetched == ["mnist", "fashion_mnist", "cifar10", "eurosat"]


@settings(derandomize=True, deadline=None)
@given(st.text("a1 é浮'\"\\,=[({:*/", min_size=1).filter(lambda name: name[0] not in "'\""))
def test_any_folder_name_passes_through_hydra(name):
    assert OverridesParser.create().parse_override(tolerant(f"hydra.run.dir={name}")).value() == name


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("a=é.csv", "a='é.csv'"), ("a=é,b", "a='é',b"), ("a=[é.cc, b]", "a=['é.cc', b]"), ("a=1,2", "a=1,2")],
)
def test_words_beyond_ascii_are_quoted(typed, meant):
    assert tolerant(typed) == meant


def test_a_new_choice_drops_the_keys_of_the_old_one():
    earlier = ["codec=topk", "codec.fraction=0.1", "seed=1"]
    assert merged(earlier, ["codec=fp16"]) == ["seed=1", "codec=fp16"]
    assert sorted(merged(earlier, ["codec=topk"])) == sorted(earlier)
