"""Our side of a benchmark, through the Python API. Prints one JSON line with `seconds`.

python benchmarks/ours.py round OVERRIDE...         the median round after the first
python benchmarks/ours.py uploads BYTES OVERRIDE... every client uploads once, on new connections
"""

import json
import sys
import tempfile
import time

from sagsin_cosim import load_config, open_network, run
from sagsin_cosim.network.records import Send


def median_round(overrides: list[str], out_dir: str) -> dict[str, float]:
    return {"seconds": run(load_config(overrides), out_dir).rounds.wall_s.diff().median()}


def uploads(size_bytes: int, overrides: list[str], out_dir: str) -> dict[str, float]:
    with open_network(load_config(overrides), out_dir) as (world, network):
        # The last client only waits out the simulator's start, which has a benchmark of its own.
        *clients, spare = world.clients
        network.send(Send(0, spare.name, "server", 1))
        start_ns, started_s = network.advance().now_ns, time.perf_counter()
        for number, client in enumerate(clients):
            network.send(Send(number, client.name, "server", size_bytes))
        end_ns = network.advance(count=len(clients)).now_ns
        return {"seconds": time.perf_counter() - started_s, "arrival_s": (end_ns - start_ns) / 1e9}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        work, *rest = sys.argv[1:]
        print(json.dumps(median_round(rest, scratch) if work == "round" else uploads(int(rest[0]), rest[1:], scratch)))
