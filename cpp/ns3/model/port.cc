#include "port.h"

#include "ns3/tag.h"

namespace ns3::sagsin
{

namespace
{

constexpr uint32_t EVERY_SITE = UINT32_MAX;
constexpr uint16_t ETHERTYPE_IPV4 = 0x0800; // the one number that every ns-3 device accepts

class PortTag : public Tag
{
  public:
    struct Fields
    {
        uint32_t src;
        uint32_t dst;
        uint32_t label;
        uint32_t bytes;
        uint32_t protocol;
    } fields{};

    static TypeId GetTypeId()
    {
        static TypeId tid =
            TypeId("ns3::sagsin::PortTag").SetParent<Tag>().SetGroupName("Sagsin").AddConstructor<PortTag>();
        return tid;
    }

    TypeId GetInstanceTypeId() const override { return GetTypeId(); }
    uint32_t GetSerializedSize() const override { return sizeof fields; }

    void Serialize(TagBuffer buffer) const override
    {
        buffer.Write(reinterpret_cast<const uint8_t*>(&fields), sizeof fields);
    }

    void Deserialize(TagBuffer buffer) override
    {
        buffer.Read(reinterpret_cast<uint8_t*>(&fields), sizeof fields);
    }

    void Print(std::ostream& out) const override { out << fields.src << " > " << fields.dst; }
};

} // namespace

Port::Port(Ptr<NetDevice> itsDevice, uint32_t paddingBytes, bool broadcastsAll)
    : device(itsDevice),
      m_paddingBytes(paddingBytes),
      m_broadcastsAll(broadcastsAll)
{
    device->SetReceiveCallback(MakeCallback(&Port::Receive, this));
}

void Port::Connect(Arc& outgoing, Port& peer)
{
    m_peers[outgoing.dst.index] = {outgoing.reverse, &peer};
}

void Port::Send(Arc& arc, const Frame& frame)
{
    bool multicast = !frame.multicastArcs.empty();
    PortTag tag;
    tag.fields = {arc.src.index,
                  multicast ? EVERY_SITE : arc.dst.index,
                  frame.label,
                  frame.packet->GetSize(),
                  frame.protocol};
    Ptr<Packet> packet = frame.packet->Copy();
    packet->AddPaddingAtEnd(m_paddingBytes);
    packet->AddPacketTag(tag);
    arc.link.lostFrames += countsVanished && !multicast;
    device->Send(packet,
                 multicast || m_broadcastsAll ? device->GetBroadcast()
                                              : m_peers.at(arc.dst.index).port->device->GetAddress(),
                 ETHERTYPE_IPV4);
}

bool Port::Receive(Ptr<NetDevice>, Ptr<const Packet> packet, uint16_t, const Address&)
{
    PortTag tag;
    auto peer = packet->PeekPacketTag(tag) ? m_peers.find(tag.fields.src) : m_peers.end();
    if (peer == m_peers.end())
    {
        return false;
    }
    Arc& arc = *peer->second.incoming;
    if (tag.fields.dst != arc.dst.index && tag.fields.dst != EVERY_SITE)
    {
        return false;
    }
    arc.link.lostFrames -= countsVanished && tag.fields.dst != EVERY_SITE;
    Ptr<Packet> payload = packet->CreateFragment(0, tag.fields.bytes);
    payload->RemoveAllPacketTags();
    arc.Arrive({payload, static_cast<uint16_t>(tag.fields.protocol), tag.fields.label});
    return true;
}

} // namespace ns3::sagsin
