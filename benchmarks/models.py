"""Rounds on the models of `workloads.py`, through ns-3, beside peers with no network. See docs/performance.md."""

import argparse
import sys
from pathlib import Path

from measure import HERE, best_in_turn
from workloads import WORKLOADS

# The work, its name in `workloads.py`, and the target ratio to pfl-research.
ROUNDS = [
    ("CIFAR CNN", "cnn", 2),
    ("ResNet-18", "resnet18", 4),
    ("VGG-11", "vgg11", 2),
    ("MobileNetV2", "mobilenet", 2),
    ("U-Net", "unet", 2),
    ("LSTM", "lstm", 2),
    ("Transformer", "transformer", 2),
]
MOMENTUM = ("optimizer.momentum=0.9", "optimizer.weight_decay=5e-4")
OURS = (sys.executable, HERE / "ours.py")


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_titles(*titles: str) -> None:
    print()
    print_row(*titles)
    print_row("---", *["--:"] * (len(titles) - 1))


def print_rounds(peer: tuple[Path, ...], only: str, repeats: int) -> None:
    others = "Beside a plain loop", "With momentum", "Scoring"
    print_titles("Work", "Clients × samples", "Ours", "pfl-research", "Ratio", "Target", *others)
    for work, name, target in (row for row in ROUNDS if only in row[0]):
        commands = [(*OURS, "workload", name), (*peer, "pfl", name), (*peer, "loop", name)]
        ours, pfl, loop, momentum = (
            each.seconds for each in best_in_turn([*commands, (*commands[0], *MOMENTUM)], repeats)
        )
        scoring, plain = (
            each.seconds for each in best_in_turn([(*OURS, "scoring", name), (*peer, "scoring", name)], 1)
        )
        ratios = f"**{pfl / ours:.1f}×**", f"{target}×", f"{loop / ours:.1f}×", f"{momentum / ours:.2f} of our time"
        size = f"{WORKLOADS[name].clients} × {WORKLOADS[name].samples}"
        print_row(work, size, f"{ours:.2f} s", f"{pfl:.2f} s", *ratios, f"{plain / scoring:.1f}×")


def print_others(peer: tuple[Path, ...], only: str, repeats: int) -> None:
    print_titles("Work", "Ours", "Peer", "Its time", "Ratio", "Target", "Peak MB, ours", "Its")
    rows = [
        ("CIFAR CNN, `privacy=record`", "cnn", ["privacy=record"], "Opacus", ["opacus", "opacus_hooks"], "3×"),
        ("ResNet-18, one client", "resnet18_alone", [], "pfl-research", ["pfl"], ""),
        ("ResNet-18, 100 clients", "resnet18_crowd", [], "pfl-research", ["pfl"], "2× its memory"),
    ]
    for work, name, keys, title, sides, target in (row for row in rows if only in row[0]):
        commands = [(*OURS, "workload", name, *keys), *((*peer, side, name, "--rounds=2") for side in sides)]
        ours, *theirs = best_in_turn(commands, repeats)
        its = min(theirs, key=lambda each: each.seconds)
        times = f"{ours.seconds:.2f} s", title, f"{its.seconds:.2f} s", f"**{its.seconds / ours.seconds:.1f}×**"
        print_row(work, *times, target, f"{ours.peak_mb:.0f}", f"{its.peak_mb:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers_python", type=Path, help="a Python that has requirements.txt")
    parser.add_argument("--only", default="", help="only the work whose name contains this")
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    peer = (options.peers_python.absolute(), HERE / "learning_peers.py")
    print_rounds(peer, options.only, options.repeats)
    print_others(peer, options.only, options.repeats)


if __name__ == "__main__":
    main()
