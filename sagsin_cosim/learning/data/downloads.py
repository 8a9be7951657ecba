"""Checked downloads, in a cache that parallel jobs share."""

import os
from pathlib import Path
from typing import NamedTuple

import platformdirs

from sagsin_cosim.core.errors import InputError, nearest_hint
from sagsin_cosim.learning.data.public import EUROSAT_ARCHIVE


class Download(NamedTuple):
    url: str
    sha256_by_file: dict[str, str]


DOWNLOADS = {
    "mnist": Download(
        "https://storage.googleapis.com/cvdf-datasets/mnist/",
        {
            "train-images-idx3-ubyte.gz": "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
            "train-labels-idx1-ubyte.gz": "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
            "t10k-images-idx3-ubyte.gz": "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
            "t10k-labels-idx1-ubyte.gz": "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
        },
    ),
    "fashion_mnist": Download(
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
        {
            "train-images-idx3-ubyte.gz": "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
            "train-labels-idx1-ubyte.gz": "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
            "t10k-images-idx3-ubyte.gz": "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
            "t10k-labels-idx1-ubyte.gz": "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
        },
    ),
    "cifar10": Download(
        "https://www.cs.toronto.edu/~kriz/",
        {"cifar-10-binary.tar.gz": "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"},
    ),
    "eurosat": Download(  # TorchGeo's copy of the authors' archive
        "https://huggingface.co/datasets/torchgeo/eurosat/resolve/c877bcd43f099cd0196738f714544e355477f3fd/",
        {"EuroSAT.zip": EUROSAT_ARCHIVE},
    ),
}
_TIMEOUT_S = 20


def fetch(name: str) -> Path:
    """The folder that holds a data set's files, after downloading any that are missing or damaged."""
    import filelock
    import pooch  # with requests, slow to import

    if name not in DOWNLOADS:
        raise InputError(f"Unknown data set '{name}'. {nearest_hint(name, DOWNLOADS)}")
    url, hashes = DOWNLOADS[name]
    folder = Path(os.environ.get("SAGSIN_DATA") or platformdirs.user_cache_path("sagsin-cosim")).expanduser() / name
    try:
        for file, sha256 in hashes.items():
            # Checked before the lock is taken, so that a full cache may be read-only.
            if not (folder / file).is_file() or pooch.file_hash(str(folder / file)) != sha256:
                folder.mkdir(parents=True, exist_ok=True)
                with filelock.FileLock(folder / ".lock"):
                    pooch.retrieve(
                        url + file, sha256, file, folder, downloader=pooch.HTTPDownloader(timeout=_TIMEOUT_S)
                    )
    except (OSError, ValueError) as error:
        raise InputError(
            f"data: cannot fetch {url}{file} into {folder}: {error}\n"
            f"Without internet, run `sagsin-fetch {name}` elsewhere and share $SAGSIN_DATA, or set data.root=FOLDER."
        ) from error
    return folder


def fetch_archive(name: str) -> Path:
    """Of a data set that is one file."""
    (file,) = DOWNLOADS[name].sha256_by_file
    return fetch(name) / file
