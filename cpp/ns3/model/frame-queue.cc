#include "frame-queue.h"

#include "ns3/data-rate.h"
#include "ns3/fq-codel-queue-disc.h"
#include "ns3/hash.h"
#include "ns3/ipv4-header.h"
#include "ns3/pie-queue-disc.h"
#include "ns3/red-queue-disc.h"
#include "ns3/uinteger.h"

namespace ns3::sagsin
{

namespace
{

class FrameItem : public QueueDiscItem
{
  public:
    explicit FrameItem(Frame queued)
        : QueueDiscItem(queued.packet, Address(), queued.protocol),
          frame(std::move(queued))
    {
    }

    void AddHeader() override {}

    bool Mark() override
    {
        Ipv4Header header;
        if (frame.protocol != PROTOCOL_TCP_FLOW || !frame.packet->PeekHeader(header) ||
            header.GetEcn() == Ipv4Header::ECN_NotECT)
        {
            return false;
        }
        frame.packet->RemoveHeader(header);
        header.SetEcn(Ipv4Header::ECN_CE);
        frame.packet->AddHeader(header);
        return true;
    }

    uint32_t Hash(uint32_t perturbation) const override
    {
        const uint32_t flow[] = {frame.protocol, frame.label, perturbation};
        return Hash32(reinterpret_cast<const char*>(flow), sizeof flow);
    }

    Frame frame;
};

// Disciplines get room to act before their queue is full.
constexpr uint32_t DISCIPLINE_FRAMES = 10240;

} // namespace

FrameQueue::FrameQueue() = default;
FrameQueue::~FrameQueue() = default;

void FrameQueue::SetLimit(uint32_t frames)
{
    m_fitted = frames == 0;
    m_limit = m_fitted ? SPARE_FRAMES : frames;
}

void FrameQueue::FitTo(uint32_t windowFrames)
{
    if (m_fitted)
    {
        m_limit = std::max(m_limit, windowFrames + SPARE_FRAMES);
    }
}

Ptr<Object> FrameQueue::SetDiscipline(const std::string& typeId,
                                      uint32_t frameBytes,
                                      double rateBps,
                                      int64_t stream)
{
    m_discipline = ObjectFactory(typeId).Create<QueueDisc>();
    m_discipline->SetMaxSize(QueueSize(PACKETS, m_fitted ? DISCIPLINE_FRAMES : m_limit));
    if (auto fair = DynamicCast<FqCoDelQueueDisc>(m_discipline))
    {
        fair->SetQuantum(frameBytes);
    }
    if (auto red = DynamicCast<RedQueueDisc>(m_discipline))
    {
        red->SetAttribute("MeanPktSize", UintegerValue(frameBytes));
        red->SetAttribute("LinkBandwidth", DataRateValue(DataRate(static_cast<uint64_t>(rateBps) + 1)));
        red->AssignStreams(stream);
    }
    if (auto pie = DynamicCast<PieQueueDisc>(m_discipline))
    {
        pie->SetAttribute("MeanPktSize", UintegerValue(frameBytes));
        pie->AssignStreams(stream);
    }
    m_discipline->Initialize();
    return m_discipline;
}

void FrameQueue::Push(Frame frame)
{
    if (m_discipline)
    {
        m_discipline->Enqueue(Create<FrameItem>(std::move(frame)));
    }
    else if (m_frames.size() < m_limit)
    {
        m_frames.push_back(std::move(frame));
    }
    else
    {
        ++m_drops;
    }
}

Frame FrameQueue::Pop()
{
    Frame frame;
    if (m_discipline)
    {
        if (auto item = m_discipline->Dequeue())
        {
            frame = StaticCast<FrameItem>(item)->frame;
        }
    }
    else if (!m_frames.empty())
    {
        frame = std::move(m_frames.front());
        m_frames.pop_front();
    }
    return frame;
}

void FrameQueue::Discard(uint16_t protocol, uint32_t label)
{
    std::erase_if(m_frames,
                  [=](const Frame& frame) { return frame.protocol == protocol && frame.label == label; });
}

uint32_t FrameQueue::GetLength() const
{
    return m_discipline ? m_discipline->GetNPackets() : m_frames.size();
}

uint64_t FrameQueue::GetDropCount() const
{
    return m_discipline ? m_discipline->GetStats().nTotalDroppedPackets : m_drops;
}

} // namespace ns3::sagsin
