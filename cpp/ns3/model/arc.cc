#include "arc.h"

#include "clock.h"
#include "medium.h"

namespace ns3::sagsin
{

NS_OBJECT_ENSURE_REGISTERED(Arc);

TypeId Arc::GetTypeId()
{
    static TypeId tid = TypeId("ns3::sagsin::Arc")
                            .SetParent<Object>()
                            .SetGroupName("Sagsin")
                            .AddTraceSource("QueueLength",
                                            "Frames in the queue",
                                            MakeTraceSourceAccessor(&Arc::m_queueLength),
                                            "ns3::TracedValueCallback::Uint32")
                            .AddTraceSource("FrameSent",
                                            "A frame starts to leave",
                                            MakeTraceSourceAccessor(&Arc::m_txTrace),
                                            "ns3::Packet::TracedCallback")
                            .AddTraceSource("FrameReceived",
                                            "A frame has arrived whole",
                                            MakeTraceSourceAccessor(&Arc::m_rxTrace),
                                            "ns3::Packet::TracedCallback")
                            .AddTraceSource("FrameLost",
                                            "A frame has arrived with errors",
                                            MakeTraceSourceAccessor(&Arc::m_lossTrace),
                                            "ns3::Packet::TracedCallback");
    return tid;
}

Arc::Arc(uint32_t worldIndex, Link& itsLink, Site& from, Site& to, double transmitW, double receiveW)
    : index(worldIndex),
      link(itsLink),
      src(from),
      dst(to),
      m_transmitW(transmitW),
      m_receiveW(receiveW)
{
}

void Arc::Send(Frame frame)
{
    queue.Push(std::move(frame));
    NoteQueue();
    if (HasFrame())
    {
        medium->RequestTurn(*this, medium->takesQueuedFramesAtOnce);
    }
}

void Arc::SendUrgent(Frame frame)
{
    m_urgent.push_back(std::move(frame));
    Wake();
}

void Arc::SetSource(FrameSource* source)
{
    NS_ABORT_MSG_IF(m_source && m_source != source, "Two transports pull frames on " << GetName());
    m_source = source;
}

void Arc::Wake()
{
    if (HasFrame())
    {
        medium->RequestTurn(*this, false);
    }
}

void Arc::SetReceiver(uint16_t protocol, Receiver receiver)
{
    std::erase_if(m_receivers, [protocol](const auto& entry) { return entry.first == protocol; });
    m_receivers.emplace_back(protocol, std::move(receiver));
}

int64_t Arc::StreamOf(Stream stream) const
{
    return int64_t{index} * static_cast<int>(Stream::COUNT) + static_cast<int>(stream);
}

int64_t Arc::AirtimeNs(uint32_t bytes)
{
    if (double rateBps = profile.At(NowNs()).rateBps; rateBps > 0)
    {
        m_lastRateBps = rateBps;
    }
    return ToNs(8.0 * (bytes + link.overheadBytes) / m_lastRateBps);
}

int64_t Arc::DelayNs()
{
    int64_t nowNs = NowNs();
    return profile.At(nowNs).DelayNs(nowNs);
}

std::string Arc::GetName() const
{
    return link.name + ": " + src.name + " > " + dst.name;
}

bool Arc::HasFrame() const
{
    return !m_asleep && !src.silent &&
           (!m_urgent.empty() || m_head.packet || (m_source && m_source->HasFrame()) ||
            queue.GetLength() > 0);
}

const Frame* Arc::PeekFrame()
{
    if (!m_urgent.empty())
    {
        return &m_urgent.front();
    }
    if (!m_head.packet)
    {
        m_headIsPulled = m_source && m_source->HasFrame() && (m_sourceIsNext || queue.GetLength() == 0);
        m_sourceIsNext = !m_headIsPulled;
        m_head = m_headIsPulled ? m_source->PullFrame() : queue.Pop();
        if (!m_headIsPulled)
        {
            NoteQueue();
        }
    }
    return m_head.packet ? &m_head : nullptr;
}

Frame Arc::PopFrame()
{
    m_poppedFromSource = !m_urgent.empty() || m_headIsPulled;
    if (m_urgent.empty())
    {
        return std::exchange(m_head, {});
    }
    Frame frame = std::move(m_urgent.front());
    m_urgent.pop_front();
    return frame;
}

void Arc::SleepUntilContact()
{
    m_asleep = true;
    ScheduleAt(profile.NextContactNs(NowNs()), [this] {
        m_asleep = false;
        Wake();
    });
}

void Arc::NoteSent(const Frame& frame, int64_t endNs)
{
    double seconds = static_cast<double>(endNs - NowNs()) * 1e-9;
    src.transmitS += seconds;
    src.transmitJ += seconds * m_transmitW;
    ++link.frames;
    link.sentBytes += frame.packet->GetSize() + link.overheadBytes;
    link.busyS += seconds;
    sentBytes += frame.packet->GetSize() + link.overheadBytes;
    busyNs += endNs - NowNs();
    if (frame.multicastArcs.empty())
    {
        NoteListening(seconds);
    }
    for (Arc* listener : frame.multicastArcs)
    {
        listener->NoteListening(seconds);
    }
    m_txTrace(frame.packet);
    if (link.capture)
    {
        link.capture(*this, frame);
    }
    if (m_poppedFromSource && m_source)
    {
        m_source->FrameSent(frame, endNs);
    }
}

void Arc::NoteListening(double seconds)
{
    Step step = profile.At(NowNs());
    m_lastLoss = step.loss;
    m_lastRateBps = step.rateBps;
    dst.receiveS += seconds;
    dst.receiveJ += seconds * m_receiveW;
}

void Arc::NoteQueue()
{
    m_queueLength = queue.GetLength();
    uint64_t drops = queue.GetDropCount();
    link.droppedFrames += drops - std::exchange(m_countedDrops, drops);
}

void Arc::Arrive(const Frame& frame)
{
    if (m_lastLoss > 0)
    {
        if (!m_lossDraw)
        {
            m_lossDraw = CreateObject<UniformRandomVariable>();
            m_lossDraw->SetStream(StreamOf(Stream::LOSS));
        }
        double share = static_cast<double>(frame.packet->GetSize()) / link.frameBytes;
        if (m_lossDraw->GetValue() <
            (link.lossGrowsWithLength ? 1 - std::pow(1 - m_lastLoss, share) : m_lastLoss))
        {
            ++link.lostFrames;
            m_lossTrace(frame.packet);
            return;
        }
    }
    if (dst.silent)
    {
        return;
    }
    m_rxTrace(frame.packet);
    for (const auto& [protocol, receiver] : m_receivers)
    {
        if (protocol == frame.protocol)
        {
            receiver(*this, frame);
            return;
        }
    }
}

} // namespace ns3::sagsin
