"""Learning as users reach it: through the config and a whole run."""

import sys
from pathlib import Path

import pytest
from safetensors.torch import load_file

from sagsin_cosim import load_config, run

QUICK = ["scenario=star", "network=analytic"]


def test_the_example_model_learns_its_own_data(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(Path(__file__).parents[2] / "examples")
    own = ["model._target_=own_model.EchoNet", "data._target_=own_model.echoes", "+data.samples=600"]
    result = run(load_config([*QUICK, *own, "scenario.clients=3", "rounds=6"]), tmp_path / "run")
    assert result.rounds.accuracy.iloc[-1] > 0.9
    module = sys.modules["own_model"].EchoNet()
    module.load_state_dict(load_file(tmp_path / "run/model.safetensors"))
    assert (module.features[1].running_var != 1).all()


@pytest.mark.parametrize(
    "choices",
    [
        ["partition=dirichlet", "algorithm=fedprox", "model.hidden=[16,16]"],
        ["partition=shards", "partition.per_client=5", "algorithm=fml", "algorithm.second_order=true"],
        ["partition=by_group", "+partition.labels={client:[0,1,2,3,4,5,6]}", "privacy=nbfml_lemma"],
        [
            "partition.samples=150",
            "model=cnn",
            "privacy=user",
            "privacy.epsilon=1e6",
            "privacy.clip=3",
            "train.epochs=6",
        ],
    ],
    ids=" ".join,
)
def test_each_choice_learns(tmp_path, choices):
    result = run(load_config([*QUICK, "scenario.clients=4", "rounds=2", *choices]), tmp_path / "run")
    assert result.rounds.accuracy.iloc[-1] > 0.5


def test_nbfml_reaches_55_percent_within_its_budget(tmp_path):
    choices = ["experiment=nbfml", "privacy=record", "privacy.epsilon=50", "network=analytic"]
    result = run(load_config(choices), tmp_path / "run")
    assert result.rounds.accuracy.iloc[-1] >= 0.55 and result.rounds.adapted_accuracy.iloc[-1] > 0.5
    assert result.clients.samples.tolist() == [800] * 5 and result.clients.noised_steps.tolist() == [200] * 5
    assert result.clients.epsilon.between(49.9, 50).all()
