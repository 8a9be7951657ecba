// A transport with an ideal rateless code: any frames will do, as long as enough arrive. The sender streams
// at the link's rate until it hears that the receiver has enough.
#include "sagsin/clock.h"
#include "sagsin/transport.h"

#include <map>

namespace ns3
{

using namespace sagsin;

class FountainTransport : public Transport
{
  public:
    static TypeId GetTypeId()
    {
        static TypeId tid =
            TypeId("ns3::FountainTransport").SetParent<Transport>().AddConstructor<FountainTransport>();
        return tid;
    }

    void Start(const Load& load) override
    {
        Arc& arc = *load.path.front();
        arc.SetReceiver(SYMBOL, [this](Arc& over, const Frame& frame) { ReceiveSymbol(over, frame); });
        arc.reverse->SetReceiver(ENOUGH, [this](Arc&, const Frame& frame) { m_streams.erase(frame.label); });
        m_streams[load.id] = {&arc, load.bytes, {.id = load.id, .remainingBytes = load.bytes}};
        SendSymbol(load.id);
    }

    LoadReport Inspect(uint64_t id) override { return m_streams.at(id).report; }
    void Abort(uint64_t id) override { m_streams.erase(id); }

  private:
    static constexpr uint16_t SYMBOL = 5000;
    static constexpr uint16_t ENOUGH = 5001;

    struct Stream
    {
        Arc* arc;
        uint64_t unsentBytes; // of the first copy
        LoadReport report;
    };

    void SendSymbol(uint32_t id)
    {
        auto found = m_streams.find(id);
        if (found == m_streams.end())
        {
            return;
        }
        auto& [arc, unsentBytes, report] = found->second;
        uint32_t bytes = arc->link.frameBytes;
        int64_t airtimeNs = arc->AirtimeNs(bytes);
        if (arc->queue.GetLength() < 2)
        {
            arc->Send({Create<Packet>(bytes), SYMBOL, id});
            report.transmitNs += unsentBytes ? airtimeNs : 0;
            report.recoveryNs += unsentBytes ? 0 : airtimeNs;
            report.retransmittedBytes += unsentBytes ? 0 : bytes;
            unsentBytes -= std::min<uint64_t>(unsentBytes, bytes);
        }
        ScheduleAt(NowNs() + airtimeNs, [this, id] { SendSymbol(id); });
    }

    void ReceiveSymbol(Arc& arc, const Frame& frame)
    {
        auto found = m_streams.find(frame.label);
        if (found == m_streams.end())
        {
            return;
        }
        LoadReport& report = found->second.report;
        report.remainingBytes -= std::min<uint64_t>(report.remainingBytes, frame.packet->GetSize());
        if (report.remainingBytes == 0)
        {
            arc.reverse->Send({Create<Packet>(8), ENOUGH, frame.label});
            if (!std::exchange(report.delivered, true))
            {
                Finish(report);
            }
        }
    }

    std::map<uint32_t, Stream> m_streams;
};

NS_OBJECT_ENSURE_REGISTERED(FountainTransport);

} // namespace ns3
