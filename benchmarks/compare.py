"""Runs us and each peer in turn on the same work, and prints the ratios and peak memory. See docs/performance.md."""

import argparse
import sys
import tempfile
from pathlib import Path

import stock_tcp
from measure import BIN, HERE, best_in_turn

from sagsin_cosim.privacy import _kernel

Command = tuple[str | Path, ...]
MODEL_BYTES = "971048"


def comparisons(data: Path, peers_python: Path, scratch: Path) -> list[tuple[str, Command, str, Command, float]]:
    """Each is (work, our command, peer, its command, target ratio)."""
    ours, kernel = (sys.executable, HERE / "ours.py"), (sys.executable, HERE / "kernel.py")
    reference = (*ours, "round", "scenario=star", "scenario.clients=100", "data=fashion_mnist", f"data.root={data}")
    reference += ("model.hidden=[256,128,64]", "train.batch_size=20", "train.epochs=1", "train.lr=0.05", "rounds=12")
    pfl, opacus = ((peers_python, HERE / "learning_peers.py", peer, data) for peer in ("pfl", "opacus"))
    rows: list[tuple[str, Command, str, Command, float]] = [
        ("Round through ns-3, LTP", reference, "pfl-research, no network", pfl, 2),
        ("Round, `network=analytic`", (*reference, "network=analytic"), "pfl-research", pfl, 4),
        (
            "The same, `privacy=record`",
            (*reference, "network=analytic", "privacy=record"),
            "Opacus, ghost clipping",
            opacus,
            5,
        ),
    ]

    sides = [("ours", 4.0), *((simd.name, 2.0) for simd in _kernel.instruction_sets if simd.name == "avx2")]
    for side, target in sides:
        for values in "10000", "1000000", "10000000":
            work = f"`clip_and_noise_`, {int(values):,} values" + ("" if side == "ours" else ", held to AVX2")
            rows.append((work, (*kernel, side, values), "in-place torch", (*kernel, "torch", values), target))

    stock_tcp.build(scratch / "stock", "-O2")
    for transport, clients, target in ("ltp", 100, 10), ("tcp", 100, 2), ("tcp", 1000, 4):
        uploads = (
            *ours,
            "uploads",
            MODEL_BYTES,
            "scenario=star",
            f"scenario.clients={clients + 1}",
            f"transport={transport}",
        )
        stock = (scratch / "stock", str(clients), MODEL_BYTES, "50Mbps", "3ms")
        rows.append((f"{clients:,} uploads, {transport.upper()}", uploads, "stock ns-3 TCP", stock, target))

    (scratch / "one.csv").write_text("start_s,src,dst,bytes\n0,client-0,server,1000\n")
    one_packet = (BIN / "sagsin-net", "scenario=star", f"sends={scratch / 'one.csv'}")
    bare_import = (sys.executable, "-c", "from ns import ns")
    return [*rows, ("`sagsin-net`, one packet, start to exit", one_packet, "`from ns import ns`", bare_import, 2.5)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with Fashion-MNIST's IDX files")
    parser.add_argument("peers_python", type=Path, help="a Python that has requirements.txt")
    parser.add_argument("--only", default="", help="only the work whose name contains this")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print("| Work | Ours | Peer | Its time | Ratio | Target | Peak MB, ours | Its |\n|---|--:|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        for work, our_command, peer, its_command, target in comparisons(
            options.data.absolute(), options.peers_python.absolute(), Path(scratch)
        ):
            if options.only not in work:
                continue
            ours, its = best_in_turn([our_command, its_command], options.repeats)
            if "TCP" in work and abs(ours.said["arrival_s"] / its.said["arrival_s"] - 1) > 1e-3:
                raise RuntimeError(f"The arrivals differ: {ours.said} and {its.said}")
            times = [
                f"{side.seconds:.3g} s" if side.seconds > 0.05 else f"{side.seconds * 1e3:.3g} ms"
                for side in (ours, its)
            ]
            cells = [work, times[0], peer, times[1], f"**{its.seconds / ours.seconds:.1f}×**", f"{target:g}×"]
            print("|", " | ".join([*cells, f"{ours.peak_mb:.0f}", f"{its.peak_mb:.0f}"]), "|", flush=True)


if __name__ == "__main__":
    main()
