"""A link type of one's own: a cable that all its ends share, on ns-3's CSMA devices."""

from dataclasses import dataclass
from typing import Any

from ns3_scenarios import bindings
from sagsin_cosim.world.model import Arc
from sagsin_cosim.world.timeline import state_at


@dataclass
class EthernetBus:
    gap_us: float = 0.96

    def install(self, nodes: Any, arcs: list[Arc]) -> Any:
        ns = bindings.include("ns3/csma-helper.h", "ns3/csma-net-device.h", "ns3/string.h")
        nominal = state_at(arcs[0], 0)  # the link's `rate` and `delay` in the scenario
        csma = ns.CsmaHelper()
        csma.SetChannelAttribute("DataRate", ns.StringValue(f"{nominal.rate_bps:.0f}bps"))
        csma.SetChannelAttribute("Delay", ns.StringValue(f"{nominal.delay_s:.9f}s"))
        devices = csma.Install(nodes)
        csma.AssignStreams(devices, 2**42 + len(arcs) * arcs[0].index)
        for index in range(devices.GetN()):
            devices.Get(index).GetObject[ns.CsmaNetDevice]().SetInterframeGap(ns.Seconds(self.gap_us / 1e6))
        return devices
