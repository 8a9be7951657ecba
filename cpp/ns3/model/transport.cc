#include "transport.h"

namespace ns3::sagsin
{

NS_OBJECT_ENSURE_REGISTERED(Transport);

TypeId Transport::GetTypeId()
{
    static TypeId tid = TypeId("ns3::sagsin::Transport").SetParent<Object>().SetGroupName("Sagsin");
    return tid;
}

void Transport::StartMulticast(const std::vector<Load>& loads)
{
    for (const Load& load : loads)
    {
        Start(load);
    }
}

void Transport::Resume(const Load&) {}

} // namespace ns3::sagsin
