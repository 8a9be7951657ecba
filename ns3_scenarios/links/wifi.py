"""ns-3's Wi-Fi in ad hoc mode, which sends no beacons and so costs nothing while idle."""

from typing import Any

from ns3_scenarios import bindings
from sagsin_cosim.world.model import Arc

DEFAULTS = {
    # Frames wait in the arc's queue, where the scenario's size and discipline apply.
    "ns3::WifiMacQueue::MaxSize": "4p",
    "ns3::WifiMacQueue::MaxDelay": "60s",
    # The signal-to-noise ratio alone decides what is heard, as it does in the contact plan.
    "ns3::ThresholdPreambleDetectionModel::MinimumRssi": "-101",
}
FIRST_STREAM = 2**41  # past those of the arcs and of competing traffic
STREAMS_PER_ARC = 64


class Wifi:
    paced = False

    def install(self, nodes: Any, arcs: list[Arc]) -> Any:
        ns = bindings.include(
            "ns3/yans-wifi-helper.h", "ns3/propagation-loss-model.h", "ns3/propagation-delay-model.h", "ns3/string.h"
        )
        radio = arcs[0].link.wifi
        assert radio is not None

        loss = ns.CreateObject[ns.LogDistancePropagationLossModel]()
        loss.SetReference(1.0, radio.loss_at_1m_db)
        loss.SetPathLossExponent(radio.path_loss_exponent)
        channel = ns.CreateObject[ns.YansWifiChannel]()
        channel.SetPropagationLossModel(loss)
        channel.SetPropagationDelayModel(ns.CreateObject[ns.ConstantSpeedPropagationDelayModel]())

        phy = ns.YansWifiPhyHelper()
        phy.SetChannel(channel)
        phy.Set("TxPowerStart", ns.StringValue(str(radio.transmit_dbm)))
        phy.Set("TxPowerEnd", ns.StringValue(str(radio.transmit_dbm)))
        phy.Set("RxNoiseFigure", ns.StringValue(str(radio.noise_figure_db)))

        wifi = ns.WifiHelper()
        wifi.SetStandard(getattr(ns, f"WIFI_STANDARD_{radio.standard}"))
        if radio.rate_bps:
            megabits = f"{radio.rate_bps / 1e6:g}".replace(".", "_")
            mode = f"OfdmRate{megabits}Mbps{'BW10MHz' if radio.standard == '80211p' else ''}"
            wifi.SetRemoteStationManager("ns3::ConstantRateWifiManager", "DataMode", ns.StringValue(mode))
        devices = wifi.Install(phy, ns.WifiMacHelper(), nodes)  # the MAC helper's default is ad hoc
        wifi.AssignStreams(devices, FIRST_STREAM + STREAMS_PER_ARC * arcs[0].index)
        return devices
