"""What tells `sagsin` and `sagsin-net` apart."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from omegaconf import DictConfig


class Command(NamedTuple):
    name: str
    config_name: str
    # Makes one run from its config, its folder, the overrides to record there, and whether to show progress.
    run: Callable[[DictConfig, Path, list[str], bool], None]
