import functools
import gzip
import hashlib
import http.server
import io
import math
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from sagsin_cosim.core.errors import InputError
from sagsin_cosim.learning.data import downloads
from sagsin_cosim.learning.data.features import Features
from sagsin_cosim.learning.data.formats import read_idx
from sagsin_cosim.learning.data.mnist_m import MnistM, blend
from sagsin_cosim.learning.data.sources import Mnist, Mnist5k, Npz
from sagsin_cosim.learning.tasks.classification import Classification

RNG = np.random.default_rng(0)
PIXELS, LABELS = RNG.integers(256, size=(30, 28, 28), dtype=np.uint8), np.arange(30, dtype=np.uint8) % 3


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()


FILES = {
    "train-images-idx3-ubyte.gz": idx(PIXELS[:20]),
    "train-labels-idx1-ubyte.gz": idx(LABELS[:20]),
    "t10k-images-idx3-ubyte.gz": idx(PIXELS[20:]),
    "t10k-labels-idx1-ubyte.gz": idx(LABELS[20:]),
}
ARRAYS = {"x_train": PIXELS[:20], "y_train": LABELS[:20], "x_test": PIXELS[20:], "y_test": LABELS[20:]}


def write_idx(folder, rename=str, pack=gzip.compress):
    for name, content in FILES.items():
        (folder / rename(name)).parent.mkdir(parents=True, exist_ok=True)
        (folder / rename(name)).write_bytes(pack(content))
    return str(folder)


def assert_is_the_sample_set(data):
    expected = (PIXELS - PIXELS.mean((1, 2), keepdims=True)) / PIXELS.std((1, 2), keepdims=True)
    np.testing.assert_allclose(np.concatenate([data.x_train, data.x_test]).squeeze(), expected, atol=1e-5)
    assert [*data.y_train, *data.y_test] == LABELS.tolist() and len(data.y_test) == 10


def test_mnist5k_holds_out_a_balanced_thousand():
    data, tuning = Mnist5k().load(), Mnist5k(validation=True).load()
    assert data.x_train.shape == (4000, 1, 28, 28) and np.bincount(data.y_test).tolist() == [100] * 10
    seen = [{row.tobytes() for row in x} for x in (data.x_test, tuning.x_test, tuning.x_train)]
    assert len(set.union(*seen)) == 5000


def test_a_blank_sample_is_scaled_to_zeros():
    assert not Features.of("x", np.full((1, 5), 7)).standardised().numbers().any()


@pytest.mark.parametrize(
    ("rename", "pack"),
    [
        (str, gzip.compress),
        (str, bytes),
        (str.upper, gzip.compress),
        (lambda name: name[:-3].replace("-idx", ".idx"), bytes),
        (lambda name: f"MNIST/raw/{name}", gzip.compress),
        (lambda name: f"{name[:-3]}/{name[:-3]}", bytes),
        (lambda name: "emnist-digits-" + name.replace("t10k", "test"), gzip.compress),
    ],
)
def test_idx_files_as_people_save_them(tmp_path, rename, pack):
    assert_is_the_sample_set(Mnist(root=write_idx(tmp_path, rename, pack)).load())


def test_unpacked_files_may_lie_beside_packed_ones(tmp_path):
    write_idx(tmp_path, lambda name: name[:-3], bytes)
    write_idx(tmp_path, lambda name: name[:-3].replace("-idx", ".idx"), bytes)
    assert_is_the_sample_set(Mnist(root=write_idx(tmp_path)).load())


def test_two_data_sets_in_one_folder_are_ambiguous(tmp_path):
    write_idx(tmp_path, lambda name: f"FashionMNIST/{name}")
    with pytest.raises(InputError, match="Which is meant"):
        Mnist(root=write_idx(tmp_path, lambda name: f"MNIST/{name}")).load()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not an IDX file"),
        (b"<html>404</html>", "not an IDX file"),
        (idx(PIXELS[:20])[:-1], "cut short"),
        (gzip.compress(idx(PIXELS[:20]))[:-99], "ended"),
        (idx(LABELS), "cannot be images"),
        (idx(PIXELS[:19]), "19 training images and 20 labels"),
        (bytes([0, 0, 8, 3]) + b"\xff" * 12, "limit"),
    ],
    ids=range(7),
)
def test_a_bad_idx_file_is_named(tmp_path, content, message):
    root = write_idx(tmp_path)
    (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(content)
    with pytest.raises(InputError, match=message):
        Mnist(root=root).load()


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.sampled_from([8, 9, 11, 13, 14]), st.lists(st.sampled_from([0, 1, 2, 2**32 - 1]), max_size=4), st.data())
def test_an_idx_file_is_read_exactly_if_its_size_fits_its_header(tmp_path_factory, kind, shape, data):
    promised = math.prod(shape) * {8: 1, 9: 1, 11: 2, 13: 4, 14: 8}[kind]
    size = max(0, min(promised, 200) + data.draw(st.sampled_from([0, 0, -1, 1])))
    body = data.draw(st.binary(min_size=size, max_size=size))
    path = tmp_path_factory.getbasetemp() / "fuzzed"
    path.write_bytes(bytes([0, 0, kind, len(shape)]) + np.array(shape, ">u4").tobytes() + body)
    if size == promised and max(shape, default=0) <= 2:
        assert (read_idx(path).shape, read_idx(path).tobytes()) == (tuple(shape), body)
    elif size != promised:
        with pytest.raises(InputError, match="fuzzed"):
            read_idx(path)


def test_the_published_mnist_test_set():
    folder = Path(__file__).parents[3] / "shared/data"
    if not folder.is_dir():
        pytest.skip("no copy of MNIST's test set")
    assert read_idx(folder / "t10k-labels-idx1-ubyte.gz")[:5].tolist() == [7, 2, 1, 0, 4]
    assert read_idx(folder / "t10k-images-idx3-ubyte.gz").shape == (10_000, 28, 28)


def load_npz(tmp_path, arrays, **keys):
    np.savez_compressed(tmp_path / "own.npz", **arrays)
    data = Npz(str(tmp_path / "own.npz"), **keys).load()
    targets = Classification().read(data.y_train, data.y_test)
    data.y_train, data.y_test = targets.train, targets.test
    return data


@pytest.mark.parametrize(
    "names",
    [
        "x_train y_train x_test y_test",
        "X_train Y_train X_test Y_test",
        "train_images train_labels testX test-y",
        "x y x_test y_test",
    ],
)
def test_npz_names_as_people_spell_them(tmp_path, names):
    assert_is_the_sample_set(load_npz(tmp_path, dict(zip(names.split(), ARRAYS.values(), strict=True))))


@pytest.mark.parametrize(
    "form",
    [
        lambda y: y[:, None],
        lambda y: np.eye(3)[y],
        np.float32,
        lambda y: np.array(["a", "b", "c"])[y],
        lambda y: y - 1.0,
    ],
)
def test_npz_labels_as_people_save_them(tmp_path, form):
    assert_is_the_sample_set(load_npz(tmp_path, ARRAYS | {"y_train": form(LABELS[:20]), "y_test": form(LABELS[20:])}))


def test_npz_without_a_test_set_is_split_by_class_and_numbers_stay_as_they_are(tmp_path):
    data = load_npz(tmp_path, {"data": np.arange(60).reshape(30, 2), "target": LABELS})
    assert np.bincount(data.y_test).tolist() == [2, 2, 2]
    assert sorted([*data.x_train[:, 0], *data.x_test[:, 0]]) == list(range(0, 60, 2))
    assert np.array_equal(data.x_test[:, 0] / 2 % 3, data.y_test)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"arr_0": PIXELS, "arr_1": LABELS}, "holds arr_0, arr_1"),
        (ARRAYS | {"train_x": PIXELS}, "could be x_train"),
        ({"x": PIXELS, "y": LABELS.astype(object)}, "pickled"),
        ({"x": PIXELS, "y": LABELS[1:]}, "one label for each row"),
        ({"x": PIXELS, "y": LABELS / 7}, "whole numbers"),
        ({"x": PIXELS, "y": LABELS * 10.0**12}, "whole numbers"),
        ({"x": PIXELS[:0], "y": LABELS[:0]}, "x_train must be numbers"),
        (ARRAYS | {"x_test": np.where(np.arange(10) == 4, np.nan, 0)}, "row 4 of x_test"),
        (ARRAYS | {"x_test": PIXELS[20:, 1:]}, "shape"),
    ],
)
def test_a_bad_npz_names_its_fault(tmp_path, arrays, message):
    with pytest.raises(InputError, match=message):
        load_npz(tmp_path, arrays)


def test_an_npz_past_the_limit_is_refused_from_its_header(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (10**6, 10**6)})
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive:
        archive.writestr("x.npy", header.getvalue())
        archive.writestr("y.npy", b"")
    with pytest.raises(InputError, match="limit"):
        Npz(str(tmp_path / "huge.npz")).load()


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A local server in place of MNIST's. Yields the paths that were asked for."""
    served, asked = Path(write_idx(tmp_path / "served")), []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    hashes = {name: hashlib.sha256((served / name).read_bytes()).hexdigest() for name in FILES}
    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=served)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        monkeypatch.setitem(downloads.DOWNLOADS, "mnist", downloads.Download(url, hashes))
        monkeypatch.setenv("SAGSIN_DATA", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield asked
        server.shutdown()


def test_parallel_jobs_download_once_and_a_damaged_file_again(mirror):
    with ThreadPoolExecutor(4) as pool:
        for data in pool.map(Mnist.load, [Mnist()] * 4):
            assert_is_the_sample_set(data)
    assert len(mirror) == 4
    (downloads.fetch("mnist") / "t10k-labels-idx1-ubyte.gz").write_bytes(b"half")
    assert_is_the_sample_set(Mnist().load())
    assert mirror[4:] == ["/t10k-labels-idx1-ubyte.gz"]


def test_a_wrong_download_is_not_kept(mirror, tmp_path):
    (tmp_path / "served/train-images-idx3-ubyte.gz").write_bytes(b"a log-in page")
    with pytest.raises(InputError, match="SHA256"):
        downloads.fetch("mnist")
    assert not list((tmp_path / "cache").rglob("*.gz"))


def test_blending_worked_by_hand(tmp_path):
    Image.new("RGB", (40, 30), (200, 50, 0)).save(tmp_path / "flat.png")
    digit = np.zeros((1, 28, 28), np.uint8)
    digit[0, 3, 5] = 255
    (blended,) = blend(digit, [tmp_path / "flat.png"])
    assert blended[:, 0, 0].tolist() == [200, 50, 0] and blended[:, 3, 5].tolist() == [55, 205, 255]


def test_a_client_holds_each_digit_in_one_form():
    data = MnistM().load()
    assert "china.jpg, flower.jpg" in data.notes["mnist_m_photos"]
    x = data.gather([np.arange(800)]).numbers()
    assert np.flatnonzero((x[:, 0] != x[:, 1]).any((1, 2))).tolist() == list(range(640, 800))
    assert (data.x_test[:, 0] != data.x_test[:, 1]).any((1, 2)).mean() > 0.95


def test_the_published_layout_is_paired_with_mnist(tmp_path):
    for split, rows in (("train", range(15)), ("test", range(20, 26))):
        (tmp_path / f"m/mnist_m_{split}").mkdir(parents=True)
        lines = [f"{number:08}.png {LABELS[row]}\r\n" for number, row in enumerate(rows)]
        (tmp_path / f"m/mnist_m_{split}_labels.txt").write_text("".join(reversed(lines)))
        for number, row in enumerate(rows):
            Image.fromarray(np.pad(255 - PIXELS[row], 2)).save(tmp_path / f"m/mnist_m_{split}/{number:08}.png")
    source = MnistM(root=str(tmp_path), digits_root=write_idx(tmp_path / "plain"))
    data = source.load()
    assert data.x_test.shape == (6, 3, 28, 28)
    np.testing.assert_allclose(data.x_shifted, -data.x_train, atol=1e-5)

    (tmp_path / "m/mnist_m_train_labels.txt").write_text("00000000.png 2\n")
    with pytest.raises(InputError, match="not MNIST's"):
        source.load()
