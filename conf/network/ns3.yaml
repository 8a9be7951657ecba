_target_: sagsin_cosim.network.bridge.Ns3Backend
pcap: false
attributes: {}
load: []
setup: null
traces: {}
