#pragma once

#include "arc.h"

#include "ns3/net-device.h"

#include <unordered_map>

namespace ns3::sagsin
{

/**
 * Carries the frames of a site's arcs through an ns-3 NetDevice.
 *
 * The ends and the protocol travel in a packet tag, not in the device's header: UAN has only 255 addresses,
 * and its CW MAC drops the protocol number.
 */
class Port
{
  public:
    /// `paddingBytes` are added to each frame, for overhead that the device does not add itself.
    Port(Ptr<NetDevice> device, uint32_t paddingBytes, bool broadcastsAll);

    /// `outgoing` and its reverse run between this port and `peer`.
    void Connect(Arc& outgoing, Port& peer);
    void Send(Arc& arc, const Frame& frame);

    const Ptr<NetDevice> device;
    /// Frames may vanish in the device, so each counts as lost until it arrives.
    bool countsVanished{false};

  private:
    bool Receive(Ptr<NetDevice>, Ptr<const Packet> packet, uint16_t, const Address&);

    struct Peer
    {
        Arc* incoming;
        Port* port;
    };

    uint32_t m_paddingBytes;
    bool m_broadcastsAll;
    std::unordered_map<uint32_t, Peer> m_peers; //!< by site
};

} // namespace ns3::sagsin
