// A TCP congestion control: NewReno that shrinks its window slowly while the round trip shows a standing
// queue.
#include "ns3/double.h"
#include "ns3/tcp-congestion-ops.h"

namespace ns3
{

class TcpQueueAware : public TcpNewReno
{
  public:
    static TypeId GetTypeId()
    {
        static TypeId tid =
            TypeId("ns3::TcpQueueAware")
                .SetParent<TcpNewReno>()
                .AddConstructor<TcpQueueAware>()
                .AddAttribute("Tolerance",
                              "The window grows while the round trip is below this many minima",
                              DoubleValue(3),
                              MakeDoubleAccessor(&TcpQueueAware::m_tolerance),
                              MakeDoubleChecker<double>(1));
        return tid;
    }

    std::string GetName() const override { return "TcpQueueAware"; }
    Ptr<TcpCongestionOps> Fork() override { return CopyObject<TcpQueueAware>(this); }
    void PktsAcked(Ptr<TcpSocketState>, uint32_t, const Time& roundTrip) override { m_roundTrip = roundTrip; }

    void IncreaseWindow(Ptr<TcpSocketState> state, uint32_t segmentsAcked) override
    {
        bool queueStands = m_roundTrip.GetSeconds() > m_tolerance * state->m_minRtt.GetSeconds();
        if (!queueStands || state->GetCwndInSegments() < 4)
        {
            TcpNewReno::IncreaseWindow(state, segmentsAcked);
            return;
        }
        state->m_cWnd -= state->m_segmentSize / state->GetCwndInSegments();
        state->m_ssThresh = state->m_cWnd.Get();
    }

  private:
    double m_tolerance{0};
    Time m_roundTrip;
};

NS_OBJECT_ENSURE_REGISTERED(TcpQueueAware);

} // namespace ns3
