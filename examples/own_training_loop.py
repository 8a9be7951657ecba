"""The network alone, driven by a training loop of one's own: gossip averaging of a least-squares fit."""

import itertools

import numpy as np

from sagsin_cosim import load_config, open_network
from sagsin_cosim.network.records import Send

rng = np.random.default_rng(0)
truth = rng.normal(size=2000)

with open_network(load_config(["scenario=star", "scenario.clients=4", "scenario.loss=0.01"]), "gossip") as opened:
    world, network = opened
    names = [client.name for client in world.clients]
    weights = {name: np.zeros_like(truth) for name in names}
    in_flight, ids = {}, itertools.count()

    def train_and_pass_on(name: str) -> None:
        inputs = rng.normal(size=(500, truth.size))
        weights[name] += 0.2 * inputs.T @ (inputs @ (truth - weights[name])) / len(inputs)
        peer = str(rng.choice([other for other in names if other != name]))
        send = Send(next(ids), name, peer, weights[name].nbytes, compute_ns=50_000_000)
        in_flight[send.id] = (peer, weights[name].copy())
        network.send(send)

    for name in names:
        train_and_pass_on(name)
    while network.now_ns < 2 * 10**9:
        for outcome in network.advance().outcomes:
            peer, received = in_flight.pop(outcome.id)
            if outcome.status == "delivered":
                weights[peer] = (weights[peer] + received) / 2
            train_and_pass_on(peer)

error = np.linalg.norm(weights[names[0]] - truth) / np.linalg.norm(truth)
print(f"After {network.now_ns / 1e9:.3f} simulated seconds, the relative error is {error:.3f}")
