#pragma once

#include "transport.h"

#include "ns3/nstime.h"

#include <map>
#include <memory>
#include <unordered_map>
#include <unordered_set>

namespace ns3::sagsin
{

class TcpFlow;

/// ns-3's TCP, end to end over a path of arcs.
class TcpTransport : public Transport
{
  public:
    static TypeId GetTypeId();

    TcpTransport();
    ~TcpTransport() override;

    void Start(const Load& load) override;
    void Resume(const Load& load) override;
    LoadReport Inspect(uint64_t id) override;
    void Abort(uint64_t id) override;

    /// A competing flow on a connection of its own, which sends all it can.
    void AddBulkFlow(Arc& arc, int64_t startNs, int64_t stopNs);

  private:
    friend class TcpFlow;

    TcpFlow& NewFlow(Site& src, Site& dst);
    void Listen(Arc& arc);
    void Report(const LoadReport& report);
    uint16_t NextPort();

    TypeId congestion;
    Time reconnectAfter;
    uint32_t connectionLimit{0};
    bool fitsSegment{true};
    bool fitsTimeout{true};
    bool fitsSendBuffer{true};
    bool fitsReceiveBuffer{true};

    std::vector<std::unique_ptr<TcpFlow>> m_flows;
    std::map<std::pair<uint32_t, uint32_t>, TcpFlow*> m_flowOfSites;
    std::unordered_map<uint64_t, TcpFlow*> m_flowOfLoad;
    std::unordered_set<Arc*> m_listening;
    uint32_t m_connections{0};
};

} // namespace ns3::sagsin
