"""Clipping and noising one vector in place, on one core.

    python benchmarks/kernel.py torch|ours|avx2|portable [VALUES]

`ours` is `clip_and_noise_` as users call it; `avx2` and `portable` hold it to that instruction set. Prints one JSON
line whose `seconds` is the best time for one call.
"""

import argparse
import json
import timeit

import torch

from sagsin_cosim.privacy import _kernel, clip_and_noise_, noise


def main() -> None:
    sets = {simd.name: simd for simd in _kernel.instruction_sets}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("side", choices=["torch", "ours", *sets])
    parser.add_argument("values", type=int, nargs="?", default=1_000_000)
    options = parser.parse_args()
    torch.set_num_threads(1)
    noise._KERNEL = sets.get(options.side, noise._KERNEL)
    x, scratch = torch.randn(2, options.values)

    def in_torch() -> None:
        x.mul_(min(1.0, 1.0 / x.norm().item())).add_(scratch.normal_(), alpha=0.1)

    call = in_torch if options.side == "torch" else lambda: clip_and_noise_(x, clip=1.0, std=0.1, seed=7)
    calls = max(1, 1_000_000 // options.values)
    seconds = min(timeit.repeat(call, number=calls, repeat=30)) / calls
    print(json.dumps({"side": options.side, "seconds": seconds, "ns_per_value": seconds / options.values * 1e9}))


if __name__ == "__main__":
    main()
