_target_: sagsin_cosim.network.protocol.Transport
name: ltp
