// The peer for the network benchmarks: uploads to one server node with ns-3's stock helpers and TCP.
// Usage: stock_tcp CLIENTS BYTES RATE DELAY. Prints the wall time of the simulation and the last arrival.
#include "ns3/applications-module.h"
#include "ns3/core-module.h"
#include "ns3/internet-module.h"
#include "ns3/point-to-point-module.h"

#include <chrono>
#include <cstdio>

using namespace ns3;

int main(int argc, char** argv)
{
    NS_ABORT_MSG_UNLESS(argc == 5, "Usage: stock_tcp CLIENTS BYTES RATE DELAY");
    constexpr uint16_t port = 9;
    constexpr uint32_t segmentBytes = 1448;
    Config::SetDefault("ns3::TcpSocket::SegmentSize", UintegerValue(segmentBytes));

    NodeContainer nodes(1 + std::stoul(argv[1]));
    Ptr<Node> server = nodes.Get(0);
    InternetStackHelper internet;
    internet.SetIpv6StackInstall(false);
    internet.Install(nodes);

    double arrivalS = 0;
    PacketSinkHelper("ns3::TcpSocketFactory", InetSocketAddress(Ipv4Address::GetAny(), port))
        .Install(server)
        .Get(0)
        ->TraceConnectWithoutContext(
            "Rx", Callback<void, Ptr<const Packet>, const Address&>([&](Ptr<const Packet>, const Address&) {
                arrivalS = Now().GetSeconds();
            }));

    PointToPointHelper wire;
    wire.SetDeviceAttribute("DataRate", StringValue(argv[3]));
    wire.SetChannelAttribute("Delay", StringValue(argv[4]));
    Ipv4AddressHelper subnets("10.0.0.0", "255.255.255.252");
    for (auto client = std::next(nodes.Begin()); client != nodes.End(); ++client, subnets.NewNetwork())
    {
        Ipv4Address serverAddress = subnets.Assign(wire.Install(server, *client)).GetAddress(0);
        BulkSendHelper sender("ns3::TcpSocketFactory", InetSocketAddress(serverAddress, port));
        sender.SetAttribute("SendSize", UintegerValue(segmentBytes));
        sender.SetAttribute("MaxBytes", StringValue(argv[2]));
        sender.Install(*client);
    }

    auto before = std::chrono::steady_clock::now();
    Simulator::Run();
    double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - before).count();
    std::printf("{\"seconds\": %.6f, \"arrival_s\": %.9f}\n", seconds, arrivalS);
    Simulator::Destroy();
}
