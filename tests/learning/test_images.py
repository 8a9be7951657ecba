"""Folders of images, EuroSAT and CIFAR-10."""

import functools
import hashlib
import http.server
import io
import os
import pickle
import shutil
import struct
import threading
from pathlib import Path

import numpy as np
import pytest
from learning.small import small_learner
from PIL import Image

from sagsin_cosim.config.plugins import Choice
from sagsin_cosim.core.errors import InputError
from sagsin_cosim.experiment.inputs import input_digests
from sagsin_cosim.learning.data import downloads, public
from sagsin_cosim.learning.data.images.sources import Cifar10, EuroSat, Folder
from sagsin_cosim.learning.data.loading import load

RNG = np.random.default_rng(0)
PIXELS = RNG.integers(256, size=(20, 10, 12, 3), dtype=np.uint8)


def save(path, image, **keys):
    path.parent.mkdir(parents=True, exist_ok=True)
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(path, **keys)


def write_classes(root, names=("cat", "dog"), rows=range(20)):
    for row in rows:
        save(root / names[row % len(names)] / f"{row:02}.png", PIXELS[row])
    return str(root)


def bytes_of(data, name="x_train"):
    values = data.splits()[name].values
    assert values.dtype == np.uint8
    return values.transpose(0, 2, 3, 1)


def rows_of(data, name):
    return [next(row for row in range(20) if np.array_equal(PIXELS[row], image)) for image in bytes_of(data, name)]


def test_a_folder_is_split_by_class_and_scaled_by_public_constants(tmp_path):
    data = Folder(root=write_classes(tmp_path)).load()
    train, test = rows_of(data, "x_train"), rows_of(data, "x_test")
    assert sorted(train + test) == list(range(20)) and data.y_test.tolist() == [0, 0, 1, 1]
    assert [*data.y_train, *data.y_test] == [row % 2 for row in train + test]
    expected = (PIXELS[train] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    np.testing.assert_allclose(data.x_train, expected.transpose(0, 3, 1, 2), atol=1e-5)
    tuning = Folder(root=str(tmp_path), validation=True).load()
    assert sorted(rows_of(tuning, "x_train") + rows_of(tuning, "x_test")) == sorted(train)
    notes = small_learner(16, data=Folder(root=str(tmp_path))).notes
    assert notes["classes"] == ["cat", "dog"] and notes["image_size"] == [10, 12]


def test_other_scalings(tmp_path):
    unit, own = (Folder(root=write_classes(tmp_path), scaling=scaling).load() for scaling in ("unit", "image"))
    x = bytes_of(unit).transpose(0, 3, 1, 2)
    np.testing.assert_allclose(unit.x_train, x / 255, atol=1e-6)
    axes = {"axis": (1, 2, 3), "keepdims": True}
    np.testing.assert_allclose(own.x_train, (x - x.mean(**axes)) / x.std(**axes), atol=1e-5)


def with_stray_files(root):
    hidden = [".DS_Store", "cat/._00.png", ".git/a/b.png"]
    for name in [*hidden, "cat/Thumbs.db", "__MACOSX/cat/00.png", "notes/a.txt", "cover.png"]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(b"no image")
    (root / "empty").mkdir()
    (root / "cat/up").symlink_to(root)
    return root


def in_other_formats_and_cases(root):
    for number, path in enumerate(sorted(root.glob("*/*.png"))):
        with Image.open(path) as image:
            image.save(path.with_suffix([".BMP", ".tiff", ".WebP", ".PNG", ".ppm"][number % 5]), lossless=True)
        path.unlink()
    (root / "dog").rename(root / "DOG")
    return root


def packed(kind):
    return lambda root: shutil.make_archive(root.parent / "set", kind, root.parent, root.name)


@pytest.mark.parametrize(
    "change", [with_stray_files, in_other_formats_and_cases, lambda root: root.parent, packed("zip"), packed("gztar")]
)
def test_a_folder_as_people_keep_it_gives_the_same_set(tmp_path, change):
    clean = Folder(root=write_classes(tmp_path / "set")).load()
    data = Folder(root=str(change(tmp_path / "set"))).load()
    for name in ("x_train", "y_train", "x_test", "y_test"):
        np.testing.assert_array_equal(getattr(data, name), getattr(clean, name))


def one_image(tmp_path, image, suffix, **keys):
    write_classes(tmp_path / "train")
    save(tmp_path / f"test/cat/a{suffix}", image, **keys)
    return bytes_of(Folder(root=str(tmp_path)).load(), "x_test")[0]


GREY = PIXELS[0, :, :, 0]
AS_RGB = np.stack([GREY] * 3, -1)


def palette_image():
    image = Image.fromarray(GREY)
    image.putpalette([value for index in range(256) for value in (index, 255 - index, 7)])
    return image


@pytest.mark.parametrize(
    ("image", "suffix", "expected"),
    [
        (GREY, ".png", AS_RGB),
        (GREY > 99, ".png", 255 * (AS_RGB > 99)),
        (GREY.astype(np.uint16) * 257, ".png", AS_RGB),
        (GREY.astype(np.uint16) * 257, ".pgm", AS_RGB),
        (GREY.astype(np.float32) / 255, ".tif", AS_RGB),
        (palette_image(), ".png", np.stack([GREY, 255 - GREY, 0 * GREY + 7], -1)),
        (np.dstack([PIXELS[0], 255 * (GREY > 99).astype(np.uint8)]), ".png", np.where(AS_RGB > 99, PIXELS[0], 255)),
        (Image.frombytes("CMYK", (12, 10), np.dstack([255 - PIXELS[0], 0 * GREY]).tobytes()), ".tif", PIXELS[0]),
    ],
    ids=range(8),
)
def test_every_mode_becomes_rgb(tmp_path, image, suffix, expected):
    np.testing.assert_array_equal(one_image(tmp_path, image, suffix), expected)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_an_image_is_turned_upright(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    for name in ("train/a", "train/b", "test/a"):
        save(tmp_path / name / f"0{suffix}", np.rot90(PIXELS[0]), exif=exif)
    np.testing.assert_array_equal(bytes_of(Folder(root=str(tmp_path)).load())[0], PIXELS[0])


def test_another_size_is_shrunk_and_its_middle_kept(tmp_path):
    wide = np.zeros((400, 1600, 3), np.uint8)
    wide[:, 400:1200] = 200, 100, 50
    found = one_image(tmp_path, wide, ".JPG", quality=95)
    assert found.shape == (10, 12, 3) and abs(found - np.array([200, 100, 50])).max() <= 3
    assert Folder(root=str(tmp_path), size=6, grey=True).load().shape == (1, 6, 6)
    assert Folder(root=str(tmp_path), size=(5, 7)).load().shape == (3, 5, 7)


def test_sizes_as_they_are_typed(tmp_path):
    def typed(size):
        return Choice("data", f"{Folder.__module__}.Folder", {"root": str(tmp_path), "size": size}).build().size

    assert (typed(8), typed([8, 9])) == (8, (8, 9))
    for size in (0, [8, 9999], [8], "large", 1.5):
        with pytest.raises(InputError, match=r"data\.size"):
            typed(size)


def test_photos_are_shrunk_by_default(tmp_path):
    for name in ("train/a", "train/b", "test/a"):
        save(tmp_path / name / "0.jpg", Image.new("RGB", (1024, 768)))
    assert Folder(root=str(tmp_path)).load().shape == (3, 192, 256)


@pytest.mark.parametrize(
    ("folders", "validation", "scored"),
    [("Train TEST", False, 1), ("train valid", False, 1), ("training val test", False, 2), ("train val test", True, 1)],
)
def test_a_folders_own_split_is_kept(tmp_path, folders, validation, scored):
    rows = [range(10), [11, 13], [14, 15]]
    for folder, each, names in zip(folders.split(), rows, ["ab", "AB", "ab"], strict=False):
        write_classes(tmp_path / folder, names, each)
    data = Folder(root=str(tmp_path), validation=validation).load()
    assert rows_of(data, "x_test") == rows[scored] and data.y_test.tolist() == [row % 2 for row in rows[scored]]
    assert len(data.y_train) == 10


@pytest.mark.parametrize("names", [["bus", "Car", "train"], ["1", "2", "10"]])
def test_the_order_of_classes(tmp_path, names):
    assert Folder(root=write_classes(tmp_path, names)).load().notes["classes"] == names


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        ("", "holds no images"),
        ("a.png b.png", "a folder of images for each class"),
        ("cat/a.png", "at least two classes"),
        ("cat/a.png Cat/b.png", "differ only in spelling"),
        ("cat/a.png dog/a.png", "too few"),
        ("train/cat/a.png train/dog/a.png test/cats/a.png", "cats is not a class .* Did you mean 'cat'"),
        ("train/cat/a.png train/dog/a.png test/a.png", "test are in no folder of a class"),
        ("train/cat/a.png train/dog/a.png eval/cat/a.png", "'train' beside 'eval'"),
        ("train/cat/a.png val/cat/a.png valid/cat/a.png", "Which is meant"),
    ],
)
def test_an_unclear_layout_is_named(tmp_path, paths, message):
    for path in paths.split():
        save(tmp_path / path, PIXELS[0])
    with pytest.raises(InputError, match=message):
        Folder(root=str(tmp_path)).load()


@pytest.mark.parametrize("kind", ["png", "jpeg", "gif", "bmp", "tiff", "webp"])
@pytest.mark.filterwarnings("ignore")
def test_a_damaged_image_is_named(tmp_path, kind):
    write_classes(tmp_path)
    Image.fromarray(PIXELS[0]).save(whole := io.BytesIO(), kind)
    for length in np.linspace(0, whole.tell() - 40, 6, dtype=int):
        (tmp_path / f"dog/bad.{kind}").write_bytes(whole.getvalue()[:length])
        with pytest.raises(InputError, match=f"dog/bad.{kind}"):
            Folder(root=str(tmp_path)).load()


def test_too_many_pixels_are_refused_before_any_is_read(tmp_path):
    for number in range(200):
        (tmp_path / str(number % 2)).mkdir(exist_ok=True)
        (tmp_path / f"{number % 2}/{number}.png").touch()
    with pytest.raises(InputError, match=r"past the limit .* Lower data\.size"):
        Folder(root=str(tmp_path), size=4096).load()


def test_a_resume_notices_images_and_no_stray_file(tmp_path):
    root = Path(write_classes(tmp_path / "set"))
    values = {"data": {"_target_": f"{Folder.__module__}.Folder", "root": str(root)}}
    before = input_digests(values, {}, tmp_path / "run")
    (root / "cat/Thumbs.db").write_text("new")
    assert input_digests(values, {}, tmp_path / "run") == before
    (root / "cat/00.png").rename(root / "dog/00.png")
    assert input_digests(values, {}, tmp_path / "run") != before


RECORDS = np.c_[RNG.integers(10, size=30), RNG.integers(256, size=(30, 3072))].astype(np.uint8)
BATCHES = dict(zip([*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"], np.split(RECORDS, 6), strict=True))


def python2_pickle(batch):
    """As Python 2 wrote the published files: its texts are bytes."""

    def text(content):
        return b"T" + struct.pack("<I", len(content)) + content

    array = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R(K\x01K\x05M\x00\x0c\x86"
    array += b"cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb\x89"
    array += text(batch[:, 1:].tobytes()) + b"tb"
    labels = b"](" + b"".join(b"K" + bytes([label]) for label in batch[:, 0]) + b"e"
    return b"\x80\x02}(" + text(b"data") + array + text(b"labels") + labels + b"u."


def write_cifar(root, suffix=".bin", write=np.ndarray.tobytes):
    root.mkdir(parents=True, exist_ok=True)
    for name, batch in BATCHES.items():
        (root / f"{name}{suffix}").write_bytes(write(batch))
    return root


def assert_is_cifar(data):
    planes = RECORDS[:, 1:].reshape(30, 3, 32, 32) / 255
    mean, std = np.array([[0.4914, 0.4822, 0.4465], [0.2470, 0.2435, 0.2616]])[..., None, None]
    np.testing.assert_allclose(np.concatenate([data.x_train, data.x_test]), (planes - mean) / std, atol=1e-5)
    assert data.y_train.tolist() == RECORDS[:25, 0].tolist() and data.y_test.tolist() == RECORDS[25:, 0].tolist()


@pytest.mark.parametrize("edition", ["binary", "python"])
def test_cifar_as_a_folder_or_an_archive(tmp_path, edition):
    folder = write_cifar(tmp_path / "a/batches", *([] if edition == "binary" else ["", python2_pickle]))
    archive = shutil.make_archive(tmp_path / f"b/cifar-10-{edition}", "gztar", folder.parent)
    for root in (folder, folder.parent, archive, tmp_path / "b"):
        assert_is_cifar(Cifar10(root=str(root)).load())
    tuning = Cifar10(root=archive, validation=True).load()
    assert (len(tuning.y_train), len(tuning.y_test)) == (20, 5)


@pytest.mark.filterwarnings("ignore")
def test_the_made_up_pickle_is_one_that_numpy_reads():
    batch = pickle.loads(python2_pickle(RECORDS[:5]), encoding="bytes")
    assert np.array_equal(batch[b"data"], RECORDS[:5, 1:]) and batch[b"labels"] == RECORDS[:5, 0].tolist()


def test_a_pickle_runs_nothing(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    write_cifar(tmp_path, "", lambda _: pickle.dumps(MakesAFolder()))
    with pytest.raises(InputError, match="data_batch_1: it is not a whole batch"):
        Cifar10(root=str(tmp_path)).load()
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "holds no"), (b"", "cut short"), (bytes(3072), "cut short"), (b"x" * 3073, "labels")],
)
def test_a_bad_cifar_batch_is_named(tmp_path, content, message):
    path = write_cifar(tmp_path) / "data_batch_3.bin"
    path.unlink() if content is None else path.write_bytes(content)
    with pytest.raises(InputError, match=message) as caught:
        Cifar10(root=str(tmp_path)).load()
    assert "data_batch_3.bin" in str(caught.value)


def test_only_the_published_bytes_are_public(tmp_path, monkeypatch):
    sources = Cifar10(root=str(write_cifar(tmp_path / "c"))), EuroSat(root=write_classes(tmp_path / "e"))
    assert not any(load(source).is_public for source in sources)
    monkeypatch.setattr(public, "_CIFAR10_BATCHES", [hashlib.sha256(b.tobytes()).hexdigest() for b in BATCHES.values()])
    paths = sorted((tmp_path / "e").glob("*/*"))
    lines = "".join(f"{n // 10} {hashlib.sha256(path.read_bytes()).hexdigest()}\n" for n, path in enumerate(paths))
    monkeypatch.setattr(public, "_EUROSAT_IMAGES", hashlib.sha256(lines.encode()).hexdigest())
    assert all(load(source).is_public for source in sources) and not load(Folder(root=sources[1].root)).is_public
    save(tmp_path / "e/cat/mine.png", PIXELS[0])
    (tmp_path / "c/test_batch.bin").write_bytes(RECORDS[:5].tobytes())
    assert not any(load(source).is_public for source in sources)


def test_both_sets_download_once(tmp_path, monkeypatch):
    write_cifar(tmp_path / "c/cifar-10-batches-bin")
    write_classes(tmp_path / "e/2750")
    archives = {
        "cifar10": Path(shutil.make_archive(tmp_path / "served/cifar-10-binary", "gztar", tmp_path / "c")),
        "eurosat": Path(shutil.make_archive(tmp_path / "served/EuroSAT", "zip", tmp_path / "e")),
    }
    monkeypatch.setenv("SAGSIN_DATA", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for name, archive in archives.items():
            hashes = {archive.name: hashlib.sha256(archive.read_bytes()).hexdigest()}
            assert hashes.keys() == downloads.DOWNLOADS[name].sha256_by_file.keys()
            url = f"http://127.0.0.1:{server.server_port}/"
            monkeypatch.setitem(downloads.DOWNLOADS, name, downloads.Download(url, hashes))
            downloads.fetch(name)
        server.shutdown()
    assert_is_cifar(Cifar10().load())
    assert rows_of(EuroSat().load(), "x_test") == rows_of(Folder(root=str(tmp_path / "e")).load(), "x_test")
