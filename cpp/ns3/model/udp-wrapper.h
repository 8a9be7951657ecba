#pragma once

#include "arc.h"

#include "ns3/ipv4-header.h"
#include "ns3/udp-header.h"

namespace ns3::sagsin
{

constexpr uint32_t UDP_WRAPPER_BYTES = 28;

/// A copy of `payload` as an IPv4 datagram between the ends of `arc`.
inline Ptr<Packet> WrapInUdp(Ptr<const Packet> payload, const Arc& arc, uint16_t port)
{
    Ptr<Packet> packet = payload->Copy();
    UdpHeader udp;
    udp.SetSourcePort(port);
    udp.SetDestinationPort(port);
    packet->AddHeader(udp);
    Ipv4Header ip;
    ip.SetSource(arc.src.Address());
    ip.SetDestination(arc.dst.Address());
    ip.SetProtocol(17);
    ip.SetTtl(64);
    ip.SetPayloadSize(packet->GetSize());
    packet->AddHeader(ip);
    return packet;
}

} // namespace ns3::sagsin
