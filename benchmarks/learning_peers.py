"""The peers' side of the reference round: 100 clients of 600 images, a 784-256-128-64-10 MLP, batch 20, one epoch.

    python benchmarks/learning_peers.py pfl|opacus|loop FOLDER_OF_IDX_FILES [--device cuda] [--model cnn]

Prints one JSON line whose `seconds` is the median round after a first, unmeasured one. It needs only requirements.txt.
No peer is charged for evaluation.
"""

import argparse
import gzip
import itertools
import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

CLIENTS, SAMPLES, BATCH, LR = 100, 600, 20, 0.05

Clients = list[tuple[Tensor, Tensor]]
EndOfRound = Callable[[], None]


def read_clients(folder: Path, device: str) -> Clients:
    pixels, labels = (
        np.frombuffer(gzip.decompress((folder / f"train-{name}-ubyte.gz").read_bytes())[header:], np.uint8)
        for name, header in (("images-idx3", 16), ("labels-idx1", 8))
    )
    x = torch.from_numpy(pixels / np.float32(255)).view(CLIENTS, SAMPLES, -1).to(device)
    return list(zip(x, torch.from_numpy(labels.astype(np.int64)).view(CLIENTS, SAMPLES).to(device), strict=True))


def build_model(name: str) -> nn.Sequential:
    layers, widths = [], [784, 256, 128, 64, 10]
    if name == "cnn":
        layers, widths = [nn.Unflatten(1, (1, 28, 28))], [256, 64, 10]
        for channels in ((1, 8), (8, 16)):
            layers += [nn.Conv2d(*channels, 5), nn.MaxPool2d(2), nn.ReLU()]
        layers.append(nn.Flatten())
    for sizes in itertools.pairwise(widths):
        layers += [nn.Linear(*sizes), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def run_pfl(model: nn.Sequential, clients: Clients, rounds: int, end_of_round: EndOfRound) -> None:
    from pfl import algorithm, hyperparam, metrics
    from pfl.aggregate.simulate import SimulatedBackend
    from pfl.callback.base import TrainingProcessCallback
    from pfl.data import dataset, federated_dataset
    from pfl.model.pytorch import PyTorchModel

    class Notify(TrainingProcessCallback):
        def after_central_iteration(self, *_: Any, **__: Any) -> tuple[bool, Any]:
            end_of_round()
            return False, metrics.Metrics()

    model.loss = lambda x, y, **_: cross_entropy(model(x), y)
    model.metrics = lambda *_, **__: {}
    in_turn = itertools.cycle(range(CLIENTS))
    users = federated_dataset.FederatedDataset(lambda i: dataset.Dataset(clients[i], user_id=i), in_turn.__next__)
    algorithm.FederatedAveraging().run(
        algorithm.NNAlgorithmParams(rounds, evaluation_frequency=10**6, train_cohort_size=CLIENTS, val_cohort_size=0),
        SimulatedBackend(users, None),
        PyTorchModel(model, torch.optim.SGD, torch.optim.SGD(model.parameters(), lr=1.0)),
        hyperparam.NNTrainHyperParams(local_num_epochs=1, local_learning_rate=LR, local_batch_size=BATCH),
        hyperparam.NNEvalHyperParams(local_batch_size=None),
        callbacks=[Notify()],
        send_metrics_to_platform=False,
    )


def run_opacus(model: nn.Sequential, clients: Clients, rounds: int, end_of_round: EndOfRound) -> None:
    """Ghost clipping, its fastest mode. It is not charged for resetting or averaging the clients' models."""
    from opacus import PrivacyEngine

    private, optimiser, criterion, _ = PrivacyEngine().make_private(
        module=model,
        optimizer=torch.optim.SGD(model.parameters(), lr=LR),
        criterion=nn.CrossEntropyLoss(),
        data_loader=torch.utils.data.DataLoader(torch.utils.data.TensorDataset(*clients[0]), BATCH),
        grad_sample_mode="ghost",
        poisson_sampling=False,
        max_grad_norm=1.0,
        noise_multiplier=1.0,
    )
    for number in range(rounds):
        for client in clients if number else clients[:5]:
            train_epoch(private, optimiser, criterion, *client)
        end_of_round()


def run_loop(model: nn.Sequential, clients: Clients, rounds: int, end_of_round: EndOfRound) -> None:
    """FedAvg as most people write it: one client after another."""
    parameters = list(model.parameters())
    optimiser = torch.optim.SGD(parameters, lr=LR)
    shared = nn.utils.parameters_to_vector(parameters).detach()
    for _ in range(rounds):
        total = torch.zeros_like(shared)
        for client in clients:
            nn.utils.vector_to_parameters(shared.clone(), parameters)
            train_epoch(model, optimiser, cross_entropy, *client)
            total += nn.utils.parameters_to_vector(parameters).detach()
        shared = total / len(clients)
        end_of_round()


def train_epoch(model: nn.Module, optimiser: Any, criterion: Any, x: Tensor, y: Tensor) -> None:
    for inputs, labels in zip(x.split(BATCH), y.split(BATCH), strict=True):
        optimiser.zero_grad()
        criterion(model(inputs), labels).backward()
        optimiser.step()


def main() -> None:
    peers = {"pfl": run_pfl, "opacus": run_opacus, "loop": run_loop}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("peer", choices=peers)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--model", choices=["mlp", "cnn"], default="mlp")
    parser.add_argument("--rounds", type=int, default=3, help="measured rounds")
    options = parser.parse_args()
    ends: list[float] = []

    def end_of_round() -> None:
        if options.device != "cpu":
            torch.cuda.synchronize(options.device)
        ends.append(time.perf_counter())

    model, clients = build_model(options.model).to(options.device), read_clients(options.folder, options.device)
    peers[options.peer](model, clients, options.rounds + 1, end_of_round)
    print(json.dumps({"side": options.peer, "seconds": statistics.median(np.diff(ends))}))


if __name__ == "__main__":
    main()
