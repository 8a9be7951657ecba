"""A `network.setup` hook: ns-3's own UDP application competes with the transfers on one link."""

from ns3_scenarios.scenario import Scenario


def setup(scenario: Scenario, link: str, rate: str = "4Mbps") -> None:
    from ns import ns

    devices = scenario.devices(link)
    caller, callee = devices.Get(0).GetNode(), devices.Get(1).GetNode()
    stack = ns.InternetStackHelper()
    stack.SetIpv6StackInstall(False)
    stack.Install(caller)
    stack.Install(callee)
    addresses = ns.Ipv4AddressHelper(ns.Ipv4Address("192.168.0.0"), ns.Ipv4Mask("255.255.255.0")).Assign(devices)

    destination = ns.InetSocketAddress(addresses.GetAddress(1), 5004).ConvertTo()
    video = ns.OnOffHelper("ns3::UdpSocketFactory", destination)
    video.SetConstantRate(ns.DataRate(rate), 1400)
    video.Install(caller).Stop(ns.Seconds(60))
    ns.PacketSinkHelper("ns3::UdpSocketFactory", destination).Install(callee)
