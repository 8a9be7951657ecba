"""The network alone, for a training loop of one's own."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from sagsin_cosim import config
from sagsin_cosim.network.protocol import Network
from sagsin_cosim.world.build import build_world
from sagsin_cosim.world.model import World


@contextmanager
def open_network(cfg: Any, out_dir: str | Path) -> Iterator[tuple[World, Network]]:
    """Start the network of a config's `scenario`, `network`, `transport` and `seed`. Captures go to `out_dir`."""
    world = build_world(config.plain(cfg.scenario), cfg.seed)
    transport = config.build("transport", cfg.transport)
    backend = config.build("network", cfg.network, nested=False)
    with closing(backend.start(world, transport, Path(out_dir))) as network:
        yield world, network
