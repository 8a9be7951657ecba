import dataclasses
import functools
import math

import numpy as np
import pytest
import torch
from learning.small import (
    CLASSES,
    MODELS,
    assert_reaches,
    batches_of,
    module_at,
    move_to,
    normed,
    plain_gradient,
    random_data,
    small_learner,
    updates_of,
    weights_of,
)
from torch import nn

from sagsin_cosim.core.errors import InputError
from sagsin_cosim.learning import loss
from sagsin_cosim.learning.algorithms import FedAvg, Fml
from sagsin_cosim.learning.learner import Job
from sagsin_cosim.learning.models.built_in import Mlp
from sagsin_cosim.learning.settings import TrainSettings
from sagsin_cosim.privacy.modes import NbfmlLemma, RecordPrivacy, UserPrivacy

CLIP = 0.5
ONE_STEP = TrainSettings(epochs=1, batch_size=None, lr=1.0)
both_algorithms = pytest.mark.parametrize("algorithm", [FedAvg(), Fml(0.3)], ids=["fedavg", "fml"])


class Silenced:
    """A privacy mode with its noise at zero."""

    def __init__(self, mode):
        self.mode = mode

    def calibrate(self, work):
        protection = self.mode.calibrate(work)
        zeros = {
            name: [0.0] * len(work.samples) for name in ("gradient_std", "update_std") if getattr(protection, name)
        }
        return dataclasses.replace(protection, **zeros)


@pytest.mark.parametrize("model", MODELS)
def test_clipped_gradients_match_one_backward_pass_a_sample(model):
    learner = small_learner(9, 7, model=MODELS[model], privacy=Silenced(RecordPrivacy(clip=1.5)))
    for client, update in enumerate(updates_of(learner)):
        module = module_at(learner, learner.initial())
        for ((x, y),) in batches_of(learner, Job(client, None, 0)):
            move_to(module, weights_of(module) - 0.1 * len(x) / 4 * plain_gradient(module, x, y, clip=1.5))
        assert_reaches(learner, learner.initial() + update, module)


@pytest.mark.filterwarnings("ignore:Full backward hook")
@pytest.mark.parametrize(("model", "clip"), [("mlp", 1.2), ("cnn", 2.0)])
def test_clipped_gradients_match_opacus(model, clip):
    from opacus import GradSampleModule
    from opacus.optimizers import DPOptimizer

    learner = small_learner(16, model=MODELS[model], privacy=Silenced(RecordPrivacy(clip=clip)), train=ONE_STEP)
    (((x, y),),) = batches_of(learner, Job(0, None, 0))
    module = module_at(learner, learner.initial())
    for parameter in module.parameters():
        parameter.data = parameter.data.clone(memory_format=torch.contiguous_format)
    nn.functional.cross_entropy(GradSampleModule(module)(x), y).backward()
    norms = torch.cat([parameter.grad_sample.flatten(1) for parameter in module.parameters()], 1).norm(dim=1)
    assert norms.min() < clip < norms.max()
    sgd = torch.optim.SGD(module.parameters(), lr=1.0)
    DPOptimizer(sgd, noise_multiplier=0, max_grad_norm=clip, expected_batch_size=16).step()
    assert_reaches(learner, learner.initial() + updates_of(learner)[0], module)


def test_only_plain_linear_layers_skip_per_sample_gradients():
    assert small_learner(4, model=MODELS["tangled"])._training.backprop._traits.plain_linears == ["plain"]
    assert small_learner(4, model=MODELS["cnn"])._training.backprop._traits.plain_linears == ["5", "7"]


def swapped(learner, rows, value):
    """Gives these rows extreme values and other labels, past the checks that a data set goes through."""
    learner._training.x.stored[rows] = value * torch.sign(learner._training.x.stored[rows])
    learner._training.y[rows] = (learner._training.y[rows] + 1) % CLASSES
    return learner


@both_algorithms
@pytest.mark.parametrize("model", ["mlp", "tangled"])
@pytest.mark.parametrize("value", [-1e3, 1e19, 3e38, math.nan])
def test_one_record_moves_each_release_by_at_most_the_sensitivity(algorithm, model, value, monkeypatch):
    """Each sum of the neighbour is taken at the same weights, which earlier releases made public."""
    real_gradient, sums, points = loss.Loss.gradient, [], []

    def watched(self, weights, **options):
        points.append(weights.clone())
        gradient = real_gradient(self, points[len(sums) % releases], **options)
        gradient.gradient.add_to(total := torch.zeros_like(weights), 1 / self._batch.shares.max().item())
        sums.append(total)
        return gradient

    monkeypatch.setattr(loss.Loss, "gradient", watched)
    for position in (0, -1):  # in fml, a support record and a query record
        learner = small_learner(11, model=MODELS[model], algorithm=algorithm, privacy=RecordPrivacy(clip=CLIP))
        releases = sum(map(len, batches_of(learner, Job(0, None, 0))))
        sums.clear(), points.clear()
        updates_of(learner)
        updates_of(swapped(learner, learner._training.shards[0][position], value))
        changes = (torch.stack(sums[:releases]) - torch.stack(sums[releases:])).norm(dim=1)
        learner.ledger.charge(0)
        assert changes.max() <= 2 * CLIP * (1 + 1e-5)
        assert 0 < (changes > 1e-5).sum() <= learner.ledger.noised_steps(0)


@both_algorithms
@pytest.mark.parametrize("value", [-50, 3e38, math.nan])
def test_a_whole_data_set_moves_the_upload_by_at_most_the_sensitivity(algorithm, value):
    learner = small_learner(12, algorithm=algorithm, privacy=UserPrivacy(clip=0.05, secure=False))
    honest = updates_of(learner)  # the same key gives the same noise, which cancels
    change = (honest - updates_of(swapped(learner, slice(None), value))).norm()
    assert 0.04 < change <= 2 * 0.05 * (1 + 1e-5)


@pytest.mark.parametrize(
    ("privacy", "algorithm", "scales"),
    [
        (UserPrivacy(1.0, clip=CLIP, secure=False), Fml(), [1]),
        (RecordPrivacy(1.0, clip=CLIP, secure=False), FedAvg(), [0.1 / 4] * 6),
        (RecordPrivacy(1.0, clip=CLIP, secure=True), FedAvg(), [0.1 / 4] * 6),
        (RecordPrivacy(1.0, clip=CLIP, secure=False), Fml(0.3), [0.1 / 4, 0.3 / 2] * 4),
        (RecordPrivacy(1.0, clip=CLIP, secure=False), Fml(0.3, "maml"), [0.3 / 2] * 4),
    ],
)
@pytest.mark.parametrize("device", ["cpu", "cuda"][: 1 + torch.cuda.is_available()])
def test_the_noise_in_an_upload_is_what_the_ledger_says(privacy, algorithm, scales, device):
    """`scales` are the rate ÷ batch size of each release. At this ε the gradients are lost in the noise."""
    learner = small_learner(10, 10, model=Mlp((500,)), algorithm=algorithm, privacy=privacy, device=device)
    uploads = updates_of(learner, [Job(client, learner.initial(), draw) for client in (0, 1) for draw in (0, 1)]).cpu()
    expected = learner.ledger.noise_multiplier(0) * 2 * CLIP * math.hypot(*scales)
    assert uploads.std(dim=1).tolist() == pytest.approx([expected] * 4, rel=0.03)
    assert (uploads.corrcoef() - torch.eye(4)).abs().max() < 0.04
    assert uploads.count_nonzero() == uploads.numel()


def test_a_query_record_is_charged_for_every_read():
    learner = small_learner(20, 5, algorithm=Fml(), privacy=RecordPrivacy())
    for client in (0, 1):
        learner.ledger.charge(client)
    assert [learner.ledger.noised_steps(client) for client in (0, 1)] == [8, 2]  # 4 steps an epoch, and 1


@pytest.mark.parametrize("mode", [UserPrivacy, RecordPrivacy])
def test_secure_noise_cannot_be_made_again(mode):
    learner = small_learner(4, privacy=mode(secure=True))
    assert not torch.allclose(updates_of(learner), updates_of(learner))


def test_the_lemma_clips_the_query_gradient_only():
    article = small_learner(10, algorithm=Fml(clip=None), privacy=Silenced(NbfmlLemma(clip=CLIP)))
    assert torch.equal(updates_of(article), updates_of(small_learner(10, algorithm=Fml(clip=CLIP))))


def test_dropout_is_allowed_under_record():
    model = nn.Sequential(nn.Flatten(), nn.Linear(64, 9), nn.Dropout(), nn.GroupNorm(3, 9), nn.Linear(9, CLASSES))
    learner = small_learner(1, model=model, privacy=Silenced(RecordPrivacy(clip=0.01)), train=ONE_STEP)
    assert updates_of(learner).norm() == pytest.approx(0.01, rel=1e-3)


def test_a_model_whose_mixing_no_test_sample_shows_still_sees_one_at_a_time():
    class Centred(nn.Linear):
        def forward(self, x):
            return super().forward((x + (x.abs().max() - 100).relu()).flatten(1))

    learner = small_learner(8, model=Centred(64, CLASSES), privacy=Silenced(RecordPrivacy(clip=CLIP)), train=ONE_STEP)
    honest = updates_of(learner)
    assert (honest - updates_of(swapped(learner, 0, 1e3))).norm() * 8 <= 2 * CLIP * (1 + 1e-4)


class Greedy(FedAvg):
    def step(self, weights, start, losses, lr):
        for _ in range(2):
            super().step(weights, start, losses, lr)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"model": functools.partial(normed)}, "'2' mixes samples"),
        ({"algorithm": Fml(second_order=True)}, "second_order"),
        ({"algorithm": Greedy()}, "one gradient for each batch"),
    ],
)
def test_what_would_break_the_guarantee_is_refused(changes, reason):
    with pytest.raises(InputError, match=reason):
        updates_of(small_learner(8, privacy=RecordPrivacy(), **changes))


def test_user_privacy_covers_batch_norm_statistics():
    data = random_data(8)
    data.x_train *= 100
    learner = small_learner(8, data=data, model=functools.partial(normed), privacy=Silenced(UserPrivacy(clip=CLIP)))
    (update,) = updates_of(learner)
    assert update.norm() == pytest.approx(CLIP) and np.isclose(update[-24:].norm(), CLIP, rtol=0.01)
