# The 100 devices of Table 1 in "Space-Air-Ground-Sea Integrated Network with Federated Learning".
# Each has its own link to the server, at the article's distance and signal speed. The rates are ours.
propagation_only: false  # true: every link is fast and full duplex, as the article assumes
nodes:
  server: {kind: server}
  geo: {kind: geo, count: 3}
  meo: {kind: meo, count: 3}
  leo: {kind: leo, count: 4}
  hap: {kind: hap, count: 3}
  airplane: {kind: airplane, count: 4}
  evtol: {kind: evtol, count: 4}
  uav: {kind: uav, count: 4}
  vehicle: {kind: vehicle, count: 70}
  buoy: {kind: buoy, count: 2}
  shallow_water: {kind: shallow_water, count: 1}
  deep_water: {kind: deep_water, count: 1}
  deep_ocean: {kind: deep_ocean, count: 1}
links:
  geo: {type: satellite, ends: [geo, server], distance_m: 35000000, rate: 50Mbps,
    shared: false, loss: 0, delay_jitter: 0.05, signal_speed_mps: 3.0e+8}
  meo: {type: satellite, ends: [meo, server], distance_m: 8000000, rate: 50Mbps,
    shared: false, loss: 0, delay_jitter: 0.05, signal_speed_mps: 3.0e+8}
  leo: {type: satellite, ends: [leo, server], distance_m: 800000, rate: 50Mbps,
    shared: false, loss: 0, delay_jitter: 0.05, signal_speed_mps: 3.0e+8}
  hap: {type: radio, ends: [hap, server], distance_m: 20000, rate: 13.5Mbps,
    shared: false, loss: 0, delay_jitter: 0.05, signal_speed_mps: 3.0e+8}
  airplane: {type: radio, ends: [airplane, server], distance_m: 10000, rate: 10Mbps,
    shared: false, loss: 0, delay_jitter: 0.05, signal_speed_mps: 3.0e+8}
  evtol: {type: radio, ends: [evtol, server], distance_m: 1000, rate: 27Mbps,
    shared: false, loss: 0, delay_jitter: 0.05, signal_speed_mps: 3.0e+8}
  uav: {type: radio, ends: [uav, server], distance_m: 150, rate: 50Mbps,
    shared: false, loss: 0, delay_jitter: 0.05, signal_speed_mps: 3.0e+8}
  vehicle: {type: radio, ends: [vehicle, server], distance_m: 100, rate: 27Mbps,
    shared: false, loss: 0, delay_jitter: 0.05, signal_speed_mps: 3.0e+8}
  buoy: {type: radio, ends: [buoy, server], distance_m: 500, rate: 13.5Mbps,
    shared: false, loss: 0, delay_jitter: 0.05, signal_speed_mps: 3.0e+8}
  shallow_water: {type: acoustic, ends: [shallow_water, server], distance_m: 50, rate: 31.2kbps,
    shared: false, loss: 0, delay_jitter: 0.05, sound_speed_mps: 1500, preamble: 0}
  deep_water: {type: acoustic, ends: [deep_water, server], distance_m: 1500, rate: 13.9kbps,
    shared: false, loss: 0, delay_jitter: 0.05, sound_speed_mps: 1500, preamble: 0}
  deep_ocean: {type: acoustic, ends: [deep_ocean, server], distance_m: 5000, rate: 6.9kbps,
    shared: false, loss: 0, delay_jitter: 0.05, sound_speed_mps: 1500, preamble: 0}
