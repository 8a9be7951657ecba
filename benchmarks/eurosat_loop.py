"""`experiment=eurosat` as a plain torch loop, with its own weights, partition and batches. It prints the test accuracy.

python benchmarks/eurosat_loop.py [FOLDER] [--seed N]
"""

import argparse
import copy
import json
import time

import torch
from torch import Tensor, nn
from workloads import resnet18

from sagsin_cosim.learning.data.images.sources import EuroSat

CLIENTS, ROUNDS, STEPS, BATCH, LR = 24, 10, 20, 10, 0.01


def train_client(model: nn.Module, x: Tensor, y: Tensor, lr: float) -> dict[str, Tensor]:
    optimiser = torch.optim.SGD(model.train().parameters(), lr, momentum=0.9, weight_decay=5e-4)
    for rows in torch.randperm(len(x)).split(BATCH)[:STEPS]:
        images = torch.where(torch.rand(len(rows), 1, 1, 1) < 0.5, x[rows].flip(3), x[rows])
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(images), y[rows]).backward()
        optimiser.step()
    return model.state_dict()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", help="EuroSAT's images, in place of the download")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    torch.manual_seed(options.seed)
    data = EuroSat(root=options.folder).load()  # only for the same test set and scaling
    x, y, x_test, y_test = map(torch.from_numpy, (data.x_train, data.y_train, data.x_test, data.y_test))

    model, shards, started_s = resnet18(), torch.randperm(len(x)).chunk(CLIENTS), time.perf_counter()
    for layer in (layer for layer in model.modules() if isinstance(layer, nn.Conv2d)):
        nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
    rates = torch.optim.lr_scheduler.CosineAnnealingLR(torch.optim.SGD(model.parameters(), LR), ROUNDS)
    for _ in range(ROUNDS):
        states = [train_client(copy.deepcopy(model), x[rows], y[rows], rates.get_last_lr()[0]) for rows in shards]
        model.load_state_dict({name: sum(state[name] for state in states) / CLIENTS for name in states[0]})
        rates.optimizer.step()
        rates.step()
    with torch.no_grad():
        guesses = torch.cat([model.eval()(images).argmax(1) for images in x_test.split(100)])
    print(
        json.dumps({"accuracy": (guesses == y_test).double().mean().item(), "seconds": time.perf_counter() - started_s})
    )


if __name__ == "__main__":
    main()
