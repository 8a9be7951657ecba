"""The standard models, timm's, and `train.freeze` and `train.fresh`."""

import copy
import functools
import importlib.util
import sys
import warnings

import cloudpickle
import numpy as np
import pytest
import torch
from learning.small import batches_of, normed, small_learner, updates_of
from PIL import Image
from safetensors.torch import load_file, save_file
from torch import nn

from sagsin_cosim import load_config, run
from sagsin_cosim.core.errors import InputError
from sagsin_cosim.learning.data.sources import Npz
from sagsin_cosim.learning.learner import Job
from sagsin_cosim.learning.models.standard import LeNet, ResNet18
from sagsin_cosim.learning.models.timm_models import Timm
from sagsin_cosim.learning.settings import TrainSettings
from sagsin_cosim.privacy.modes import RecordPrivacy


@pytest.fixture
def timm():
    if importlib.util.find_spec("timm") is None or importlib.util.find_spec("torchvision") is None:
        pytest.skip("no timm and torchvision: `make build/timm/installed` installs them under Python 3.11")
    with warnings.catch_warnings(action="ignore"):
        return importlib.import_module("timm")


def under_seed(make):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return make()


@pytest.mark.parametrize(
    ("choice", "shape", "parameters"),
    [(LeNet(), (1, 28, 28), 61_706), (LeNet(), (32, 32, 3), 62_006), (ResNet18(), (3, 32, 32), 11_181_642)],
)
def test_models_have_their_published_sizes(choice, shape, parameters):
    module = choice.build(shape, 10)
    assert sum(p.numel() for p in module.parameters()) == parameters and module(torch.ones(2, *shape)).shape == (2, 10)


@pytest.mark.parametrize(("shape", "message"), [((784,), "needs images"), ((1, 11, 28), "at least 12 × 12")])
def test_lenet_refuses_what_it_cannot_take(shape, message):
    with pytest.raises(InputError, match=message):
        LeNet().build(shape, 10)


@pytest.mark.parametrize("norm", ["group", "batch"])
def test_resnet18_is_torchvisions(timm, norm):
    layer = functools.partial(nn.GroupNorm, 2) if norm == "group" else None
    theirs = under_seed(lambda: sys.modules["torchvision"].models.resnet18(num_classes=7, norm_layer=layer))
    ours = under_seed(lambda: ResNet18(norm).build((3, 40, 33), 7))
    assert list(ours.state_dict()) == list(theirs.state_dict())
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=0, rtol=0)
    x = under_seed(lambda: torch.randn(3, 3, 40, 33))
    torch.testing.assert_close(ours(x), theirs(x))


@pytest.mark.parametrize(("name", "shape"), [("test_resnet", (24, 20, 3)), ("timm/test_vit", (1, 32, 48))])
def test_a_timm_model_fits_the_data_and_gets_its_own_scaling(timm, tmp_path, name, shape):
    x, y = np.random.default_rng(0).integers(256, size=(8, *shape), dtype=np.uint8), np.arange(8) % 3
    np.savez(tmp_path / "own.npz", x=x, y=y, x_test=x, y_test=y)
    train = TrainSettings(epochs=1, freeze=("body",))
    learner = small_learner(8, data=Npz(str(tmp_path / "own.npz")), model=Timm(name), train=train)
    np.testing.assert_allclose(learner._training.x[:], (x / 255 - 0.5) / 0.5, atol=1e-6)
    assert learner.size == 3 * learner._module.num_features + 3 and updates_of(learner).any()
    assert cloudpickle.loads(cloudpickle.dumps(learner._module))(learner._training.x[:2]).shape == (2, 3)


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        (Timm("resnet_18"), "Did you mean 'resnet18'"),
        (Timm("resnet18.a1_in1"), "Did you mean 'resnet18.a1_in1k'"),
        (Timm("resnet200", pretrained=True), "no weights"),
    ],
)
def test_a_wrong_timm_name_is_refused(timm, choice, message):
    with pytest.raises(InputError, match=message):
        choice.build((3, 32, 32), 2)


def test_weights_that_cannot_be_downloaded(timm, monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(InputError, match="Without internet"):
        Timm("test_resnet", pretrained=True).build((3, 32, 32), 2)


def test_a_missing_timm_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(InputError, match=r"pip install \"\.\[timm\]\""):
        Timm().build((3, 32, 32), 2)


class Net(nn.Module):
    def __init__(self, classes=3):
        super().__init__()
        self.out = nn.Linear(4, classes)
        self.layer1 = nn.Sequential(nn.Linear(64, 5), nn.BatchNorm1d(5), nn.BatchNorm1d(5, affine=False))
        self.layer10 = nn.Linear(5, 4)

    def forward(self, x):
        return self.out(self.layer10(self.layer1(x.flatten(1))).tanh())


def tuning(model=Net, privacy=None, **train):
    others = {"privacy": privacy} if privacy else {}
    return small_learner(8, model=functools.partial(model), train=TrainSettings(batch_size=4, **train), **others)


@pytest.mark.parametrize(
    ("patterns", "size"),
    [
        ("body", 15),
        ("-out", 15),
        ("* -head", 15),
        ("layer1*", 15),
        ("layer1", 15 + 24),
        ("layer1.*", 15 + 24),
        ("-*.bias", 3 + 5 + 5 + 4),
        ("head layer1.0", 24 + 10 + 20),
        ("layer1.1.weight", 15 + 24 + 325 + 5 + 20),
        ("layer1.1.weight layer1.1.bias", 15 + 24 + 325 + 10),
        ("*.running_mean", 15 + 24 + 325 + 10),
    ],
)
def test_only_what_trains_travels(patterns, size):
    assert tuning(freeze=tuple(patterns.split())).size == size


def test_a_new_head_on_a_saved_body_trains_as_in_a_plain_loop(tmp_path):
    saved = under_seed(lambda: Net(classes=9))
    saved(under_seed(lambda: torch.randn(6, 64)))
    save_file(saved.state_dict(), tmp_path / "model")
    with pytest.raises(InputError, match=r"'out.weight' in shape \(9, 4\).* 'train.fresh=\[out\]'"):
        tuning(init=str(tmp_path / "model"))
    learner = tuning(init=str(tmp_path / "model"), fresh=("head",), freeze=("body",))
    plain, unloaded = copy.deepcopy(saved).eval(), tuning()
    plain.out = copy.deepcopy(unloaded._module.out)
    optimizer = torch.optim.SGD(plain.out.parameters(), 0.1)
    for ((x, y),) in batches_of(learner, Job(0, None, 0)):
        optimizer.zero_grad()
        nn.functional.cross_entropy(plain(x), y).backward()
        optimizer.step()
    found = learner.named_tensors(learner.initial() + updates_of(learner)[0])
    torch.testing.assert_close(found, dict(plain.state_dict()))


def test_frozen_statistics_stay_so_in_copies_and_allow_record_privacy():
    module = tuning(freeze=("layer1",), privacy=RecordPrivacy())._module
    for duplicate in (copy.deepcopy(module), cloudpickle.loads(cloudpickle.dumps(module))):
        duplicate.layer1[1].training = True
        duplicate.train()(torch.ones(3, 64))
        assert duplicate.out.training and not duplicate.layer1[1].running_mean.any()
        assert type(duplicate.layer1[1]) is nn.BatchNorm1d


def test_a_head_of_another_name_and_missing_counters(tmp_path):
    state = {name.replace("out", "fc"): t for name, t in Net().state_dict().items() if "tracked" not in name}
    save_file(state, tmp_path / "model")
    with pytest.raises(InputError, match=r"'train.fresh=\[out,fc\]'"):
        tuning(init=str(tmp_path / "model"))
    learner = tuning(init=str(tmp_path / "model"), fresh=("out", "fc"))
    assert torch.equal(learner.named_tensors(learner.initial())["layer10.bias"], state["layer10.bias"])


class Thawing(Net):
    def train(self, mode=True):
        return super().train(mode).requires_grad_(True)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"freeze": ("layr1",)}, "matches 'layr1'. Did you mean 'layer1'"),
        ({"freeze": ("*",)}, "no parameter to train"),
        ({"freeze": ("out", "-head")}, "take out all"),
        ({"freeze": ("out",), "model": Thawing}, "thaws 'out.bias'"),
        ({"freeze": ("2",), "model": lambda: torch.jit.script(normed())}, "TorchScript"),
        ({"fresh": ("out",)}, "train.init, which is not set"),
        ({"fresh": ("*",), "init": "model"}, "nothing to take"),
        ({"freeze": ("body",), "init": "checkpoint"}, "is a checkpoint"),
    ],
)
def test_what_cannot_take_effect_is_refused(tmp_path, monkeypatch, keys, message):
    monkeypatch.chdir(tmp_path)
    save_file(Net().state_dict(), "model")
    save_file({"model:": torch.ones(15)}, "checkpoint")
    with pytest.raises(InputError, match=message):
        tuning(**keys)


def test_a_fine_tuning_run_on_a_moved_folder_resumes_exactly(configure, no_report, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    for number in range(60):
        (folder := tmp_path / f"project/images/{'abc'[number % 3]}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(256, size=(12, 12, 3), dtype=np.uint8)).save(folder / f"{number}.png")
    (tmp_path / "project/own_noise.py").write_text(
        "import torch\ndef add(x, std): return x + std * torch.randn_like(x)"
    )
    saved = LeNet().build((3, 12, 12), 7).state_dict()
    save_file(saved, tmp_path / "project/init")
    monkeypatch.chdir(tmp_path / "project")
    keys = "scenario=star network=analytic data=folder data.root=images model=lenet train.init=init train.fresh=head"
    keys += " train.freeze=[conv*] train.augment._target_=own_noise.add train.augment.std=0.5"
    whole = run(configure(*keys.split(), "rounds=2"), tmp_path / "whole")
    run(configure(*keys.split(), "rounds=1"), tmp_path / "project/half")
    monkeypatch.chdir((tmp_path / "project").rename(tmp_path / "moved"))
    (tmp_path / "moved/images/a/Thumbs.db").touch()
    resumed = run(load_config(["resume=half", "rounds=2"]))
    found, expected = (load_file(each.path / "model.safetensors") for each in (resumed, whole))
    torch.testing.assert_close(found, expected, atol=0, rtol=0)
    assert torch.equal(found["conv2.weight"], saved["conv2.weight"])
    assert not torch.equal(found["fc2.weight"], saved["fc2.weight"])
    (tmp_path / "moved/images/a/0.png").unlink()
    with pytest.raises(InputError, match="images"):
        run(load_config(["resume=half", "rounds=3"]))
