import functools
import itertools
import random
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import numpy as np
import pytest
import torch
from learning.small import small_learner, updates_of
from torch import nn

from sagsin_cosim.core.errors import InputError
from sagsin_cosim.learning.data.augment import choose_augmentation
from sagsin_cosim.learning.data.samples import Samples
from sagsin_cosim.learning.learner import Job
from sagsin_cosim.learning.settings import TrainSettings


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def augmented(given, x, y=None, real=None):
    """`x` is indexed by client and sample."""
    y = torch.zeros(x.shape[:2], dtype=torch.int64) if y is None else y
    augment = cloudpickle.loads(cloudpickle.dumps(choose_augmentation(given, Samples(x[0]), y[0])))
    before, rngs = (x.clone(), y.clone()), [np.random.default_rng(client) for client in range(len(x))]
    result = augment(x, y, np.ones(x.shape[:2], bool) if real is None else real, rngs)
    assert torch.equal(x, before[0]) and torch.equal(y, before[1])
    return result


def plain_moves(image, names, mode="constant"):
    """All that padding, cropping and flipping can make of an image whose last axes are its height and width."""
    height, width = image.shape[-2:]
    padded = np.pad(image, [(0, 0)] * (image.ndim - 2) + [(4, 4)] * 2, mode)
    offsets = range(9) if "crop" in names else [4]
    moves = itertools.product(offsets, offsets, (1, -1) if "flip" in names else [1])
    return [padded[..., top : top + height, left : left + width][..., ::step].tobytes() for top, left, step in moves]


@pytest.mark.parametrize("names", [["crop"], ["flip"], ["crop", "flip"], ["flip", "crop"]])
@pytest.mark.parametrize(("shape", "order"), [((3, 7, 9), (0, 1, 2)), ((7, 9), (0, 1)), ((7, 9, 3), (2, 0, 1))])
def test_each_image_gets_one_of_the_plain_moves_and_all_are_as_likely(names, shape, order):
    image = noise(*shape)
    moves = {move: number for number, move in enumerate(plain_moves(image.permute(order).numpy(), names))}
    x, _ = augmented(names, image.expand(2, 20 * len(moves), *shape))
    counts = np.bincount([moves[(each.permute(order) + 0).numpy().tobytes()] for each in x.flatten(0, 1)])
    assert len(counts) == len(moves) and counts.min() > 15 and counts.max() < 70


@pytest.mark.parametrize("shape", [(7, 9), (2, 7, 9)])
def test_a_mask_moves_with_its_image(shape):
    x, y = noise(2, 6, 3, 7, 9), (noise(2, 6, *shape).abs() * 50).to(torch.uint8)
    new_x, new_y = augmented(["crop", "flip"], x, y)
    for place in np.ndindex(2, 6):
        images, masks = (plain_moves(each[place].numpy(), ["crop", "flip"], "reflect") for each in (x, y))
        assert masks[images.index(new_x[place].numpy().tobytes())] == new_y[place].numpy().tobytes()
    assert not torch.equal(new_y, y)


def jitter(image, strength=1.0):
    assert image.ndim == 3
    return image + strength * (torch.rand(()) + np.random.random() + random.random())


def batch_jitter(batch):
    _, _, _, _ = batch.shape
    return jitter(batch[0])[None]


class Jitter(nn.Module):
    def forward(self, image):
        return jitter(image)


class Batched:
    batched = True

    def __call__(self, batch):
        return jitter(batch[0])[None] if batch.ndim == 4 else batch


@pytest.mark.parametrize("given", [functools.partial(Jitter), functools.partial(batch_jitter), Batched(), [jitter]])
def test_own_transforms_of_any_form_are_seeded_for_each_sample(given):
    x, state = noise(2, 5, 3, 7, 9), torch.get_rng_state()
    found = augmented(given, x)[0]
    assert torch.equal(found, augmented(functools.partial(jitter), x)[0]) and torch.equal(state, torch.get_rng_state())
    shifts = (found - x).flatten(2)
    assert shifts.std(2).max() < 1e-5 and len(shifts[..., 0].unique()) == 10


def test_threads_do_not_disturb_each_others_draws():
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(lambda _: augmented(jitter, noise(2, 30, 1, 5, 5))[0], range(4))
    assert all(torch.equal(first, other) for other in others)


def test_no_sample_changes_what_becomes_of_another():
    def greedy(batch):
        return batch - batch.mean((0, 2, 3), keepdim=True) + torch.randn(int(batch.abs().sum()))[-1]

    x = noise(1, 4, 3, 7, 9)
    other = torch.cat([5 * x[:, :1], x[:, 1:]], 1)
    assert torch.equal(augmented(greedy, x)[0][:, 1:], augmented(greedy, other)[0][:, 1:])


def test_an_own_transform_gets_the_mask():
    x, y = noise(1, 4, 3, 7, 9), noise(1, 4, 7, 9).long()
    found = augmented(lambda image, mask: (image.flip(-2), mask.flip(-2)), x, y)
    assert torch.equal(found[0], x.flip(-2)) and torch.equal(found[1], y.flip(-2))


@pytest.mark.parametrize("augment", [["crop", "flip"], functools.partial(Jitter)])
def test_a_job_is_the_same_in_any_cohort(augment):
    learner = small_learner(11, 9, train=TrainSettings(batch_size=4, augment=augment))
    together = updates_of(learner)
    torch.testing.assert_close(updates_of(learner, [Job(1, learner.initial(), 0)])[0], together[1])
    assert not torch.allclose(together, updates_of(small_learner(11, 9, train=TrainSettings(batch_size=4))), atol=1e-3)


def test_it_runs_on_another_device():
    x, y = noise(2, 3, 3, 7, 9), torch.zeros(2, 3, 7, 9)
    rngs = [np.random.default_rng(0)] * 2
    for targets in (y, y[:, :, 0, 0]):
        augment = choose_augmentation(["crop", "flip"], Samples(x[0]), targets[0])
        assert all(each.is_meta for each in augment(x.to("meta"), targets.to("meta"), np.ones((2, 3), bool), rngs))


@pytest.mark.parametrize(
    ("given", "shape", "target", "message"),
    [
        (["Flip"], (3, 7, 9), (), "Did you mean 'flip'"),
        (["crop", "crop"], (3, 7, 9), (), "twice"),
        (["flip"], (784,), (), "needs images"),
        (["crop"], (100, 3), (), "needs images"),
        (["flip"], (3, 8, 8), (4, 4), "cannot move targets"),
        (jitter, (3, 7, 9), (7, 9), "must move with their images"),
        (lambda x: x[..., 1:], (3, 7, 9), (), "must keep the shapes"),
        (lambda x: x.byte(), (3, 7, 9), (), "whole numbers"),
        (lambda x: x.nonsense, (3, 7, 9), (), r"fails on a tensor of shape \(3, 7, 9\): AttributeError"),
        (lambda x: x + np.random.default_rng().random(), (3, 7, 9), (), "could not be repeated"),
        (lambda x: (1.2 * x).clamp(0, 1), (3, 7, 9), (), "data.scaling=unit"),
        (functools.partial(lambda: 3), (3, 7, 9), (), "something to call"),
    ],
)
def test_what_cannot_work_is_refused(given, shape, target, message):
    with pytest.raises(InputError, match=message):
        choose_augmentation(given, Samples(noise(2, *shape)), torch.zeros(2, *target))


@pytest.mark.parametrize(
    ("shape", "width_axis"),
    [((16, 16, 13), 1), ((12, 16, 5), 1), ((9, 9, 200), 1), ((13, 16, 16), 2), ((200, 9, 9), 2), ((13, 20, 16), 2)],
)
def test_many_bands_are_flipped_left_to_right_wherever_they_lie(shape, width_axis):
    x, y = noise(20, *shape), torch.zeros(20, dtype=torch.long)
    augment = choose_augmentation(["flip"], Samples(x), y)
    found = augment(x[None].clone(), y[None], np.ones((1, 20), bool), [np.random.default_rng(0)])[0][0]
    flipped = [torch.equal(after, before.flip(width_axis)) for before, after in zip(x, found, strict=True)]
    assert any(flipped) and torch.equal(found[~torch.tensor(flipped)], x[~torch.tensor(flipped)])
