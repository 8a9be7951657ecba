"""How samples are held and split, also those of a torch Dataset."""

import hashlib
import itertools
import tracemalloc

import cloudpickle
import numpy as np
import pytest
import torch
from learning.small import small_learner
from PIL import Image
from torch.utils import data as torch_data

from sagsin_cosim.core.errors import InputError
from sagsin_cosim.learning.data import torch_sets
from sagsin_cosim.learning.data.loading import load
from sagsin_cosim.learning.data.sources import Mnist5k, Npz, hold_out
from sagsin_cosim.learning.dataset import Dataset

RNG = np.random.default_rng(0)
PIXELS, LABELS = RNG.integers(256, size=(20, 3, 9, 8), dtype=np.uint8), np.arange(20) % 2


def npz(tmp_path, **arrays):
    np.savez(tmp_path / "own.npz", **arrays)
    return Npz(str(tmp_path / "own.npz"))


def test_images_stay_bytes_and_a_batch_has_the_bits_of_scaling_them_all_ahead(tmp_path):
    samples = small_learner(20, data=npz(tmp_path, x=PIXELS, y=LABELS, x_test=PIXELS, y_test=LABELS))._training.x
    x = PIXELS.reshape(20, -1).astype(np.float32)
    x -= x.mean(1, keepdims=True)
    x /= np.sqrt(np.vecdot(x, x)[:, None] / x.shape[1] + 1e-12)
    rows = RNG.integers(20, size=(2, 5))
    samples = cloudpickle.loads(cloudpickle.dumps(samples))
    assert samples.stored.dtype == torch.uint8
    assert samples[torch.from_numpy(rows)].numpy().tobytes() == x[rows].tobytes()
    assert samples.to(torch.device("meta"))[2:5].shape == (3, 3, 9, 8)


def test_loading_never_makes_floats_of_all_the_images(tmp_path):
    x = np.zeros((4000, 28, 28), np.uint8)
    source = npz(tmp_path, x=x, y=np.arange(4000) % 2, x_test=x[:9], y_test=LABELS[:9])
    small_learner(20, data=source)
    tracemalloc.start()
    small_learner(20, data=source)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert x.nbytes < peak < 2 * x.nbytes


@pytest.mark.parametrize(("most", "size"), [(255, 1), (256, 2), (2**15, 4), (2**24 - 1, 4)])
def test_integers_are_held_as_integers_and_given_as_float32(most, size):
    x = RNG.integers(most, size=(20, 4))
    x[0, 0] = most
    samples = small_learner(20, data=Dataset(x, LABELS, x, LABELS))._training.x
    assert not samples.stored.is_floating_point() and samples.stored.element_size() == size
    assert samples[:].dtype == torch.float32 and np.array_equal(samples[:], x)


def test_the_digest_that_a_resume_checks_is_of_float32():
    expected = hashlib.sha256((PIXELS.astype(np.float32).tobytes() + LABELS.tobytes()) * 2).hexdigest()
    assert load(Dataset(PIXELS, LABELS, PIXELS, LABELS)).digest == expected


def test_a_users_code_reads_and_changes_the_arrays():
    data = Dataset(PIXELS, LABELS, PIXELS, LABELS)
    data.x_train /= 255
    data.x_test[0] = 0.5
    learner = small_learner(20, data=data)
    np.testing.assert_allclose(learner._training.x[:], PIXELS / 255, atol=1e-6)
    assert (data.splits()["x_test"].numbers()[0] == 0.5).all() and PIXELS[0].any()
    digits = Mnist5k().load()
    assert digits.x_train.dtype == np.float32 and digits.x_train[0].std() == pytest.approx(1, abs=1e-5)
    assert digits.splits()["x_train"].values.dtype == np.uint8


@pytest.mark.parametrize(
    "y",
    [RNG.normal(size=100), RNG.normal(size=(100, 3)), RNG.random((100, 4)) < 0.5, RNG.integers(3, size=(100, 4, 4))],
    ids=["target", "targets", "several labels", "masks"],
)
def test_labels_that_are_no_classes_pass_intact_and_do_not_steer_the_split(tmp_path, y):
    rows = np.arange(100)
    data = npz(tmp_path, x=rows, **{"masks" if y.ndim == 3 else "y": y}).load()
    held = data.x_test[:, 0].astype(int)
    assert data.y_test.dtype == y.dtype and np.array_equal(data.y_test, y[held]) and len(held) == 20
    assert np.array_equal(held, hold_out(rows, y[::-1], 0.2)[2])


def test_one_hot_rows_are_split_as_their_classes():
    y = RNG.integers(3, size=100)
    assert np.array_equal(hold_out(np.arange(100), np.eye(3)[y], 0.2)[2], hold_out(np.arange(100), y, 0.2)[2])


class Items(torch_data.Dataset):
    def __init__(self, item, length=20):
        self.item, self.length = item, length

    def __len__(self):
        return self.length

    def __getitem__(self, row):
        return self.item(row)


class Stream(torch_data.IterableDataset):
    def __init__(self, rows):
        self.rows, self.buffer = rows, torch.empty(3, 9, 8)

    def __iter__(self):
        return ((self.buffer.copy_(torch.from_numpy(PIXELS[row])), row % 2) for row in self.rows)


@pytest.mark.parametrize(
    "given",
    [
        torch_data.TensorDataset(torch.from_numpy(PIXELS), torch.from_numpy(LABELS)),
        Items(lambda row: [PIXELS[row].tolist(), row % 2]),
        Items(lambda row: {"Image": PIXELS[row], "label": torch.tensor(row % 2), "name": "a"}),
        Stream(range(20)),
    ],
)
def test_a_torch_dataset_is_split_or_comes_as_a_pair(given):
    pair = load((given, given))
    assert np.array_equal(pair.dataset.x_train, PIXELS) and np.array_equal(pair.dataset.y_test, LABELS)
    assert pair.digest and not pair.is_public and not pair.dataset.notes
    data = load(given).dataset
    assert np.bincount(data.y_test).tolist() == [2, 2]
    assert {x.tobytes() for x in [*data.x_train, *data.x_test]} == {x.tobytes() for x in PIXELS.astype(np.float32)}
    assert small_learner(16, data=given).notes["test_samples"] == 4


def test_pil_images_are_held_as_a_folders_are_and_masks_as_they_are():
    def item(row):
        return Image.fromarray(PIXELS[row].transpose(1, 2, 0) if row else PIXELS[0, 0]), Image.fromarray(PIXELS[row, 1])

    data = load((Items(item), Items(item))).dataset
    assert np.array_equal(data.splits()["x_train"].values, [[PIXELS[0, 0]] * 3, *PIXELS[1:]])
    np.testing.assert_allclose(data.x_train[:, 0], (PIXELS[:, 0] / 255 - 0.485) / 0.229, atol=1e-5)
    assert np.array_equal(data.y_train, PIXELS[:, 1])


def test_random_transforms_are_drawn_once_from_the_seed():
    def loaded(seed):
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            return load(Items(lambda row: (np.random.random(3), row % 2)))

    assert loaded(0).digest == loaded(0).digest != loaded(1).digest
    assert loaded(0).dataset.notes == {"random_transforms": "drawn once"}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (Items(lambda row: PIXELS[row]), "item 0.* a sample and its label"),
        (Items(lambda row: (PIXELS[row, :, row // 7 :], 0)), "item 7 has shapes"),
        (Items(lambda row: (PIXELS[row], 1 // (row - 3))), "item 3: ZeroDivisionError"),
        (Items(lambda row: (PIXELS[row], {"boxes": []})), "a dict is not an array"),
        (Items(lambda row: (PIXELS[row], 0), 10**9), "past the limit"),
        (Stream(itertools.repeat(0)), "past the limit"),
        (Stream([]), "no items"),
        (torch_data.Dataset(), "needs __len__"),
        (torch_data.DataLoader(Stream([])), "not a DataLoader"),
    ],
)
def test_a_bad_torch_dataset_is_named(given, message, monkeypatch):
    monkeypatch.setattr(torch_sets, "MAX_ITEMS", 100)
    with pytest.raises(InputError, match=message):
        load(given)
