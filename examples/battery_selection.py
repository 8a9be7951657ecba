"""A selection policy: first those in contact with the server, and among them the fullest batteries.

From this folder: sagsin scenario=ocean selection._target_=battery_selection.FullestBatteries selection.ratio=0.5
"""

from dataclasses import dataclass

from sagsin_cosim.federation.view import Client, View


@dataclass
class FullestBatteries:
    reserve_j: float = 0.0  # a client with less is left in peace: +selection.reserve_j=1e5

    def select(self, view: View) -> list[Client]:
        able = [client for client in view.available if view.battery_j(client) > self.reserve_j]
        able.sort(key=lambda client: (view.rate_bps(client) == 0, -view.battery_j(client), client.chosen_round))
        return able[: view.count]
