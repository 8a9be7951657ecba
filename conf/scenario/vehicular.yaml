# Cars and buses on a ring road of 16 km with four roadside cells that do not cover it, so transfers wait for the next.
# A drone over the centre hands its own update straight to the server.
nodes:
  server: {kind: server, lat_deg: 45.07, lon_deg: 7.68}
  north: {kind: ground, lat_deg: 45.088, lon_deg: 7.68, trains: false, stores: true}
  east: {kind: ground, lat_deg: 45.07, lon_deg: 7.7055, trains: false, stores: true}
  south: {kind: ground, lat_deg: 45.052, lon_deg: 7.68, trains: false, stores: true}
  west: {kind: ground, lat_deg: 45.07, lon_deg: 7.6545, trains: false, stores: true}
  car: {kind: vehicle, count: 32, speed_mps: 20, relays: false,
    waypoints: [[45.0881, 7.654], [45.0881, 7.706], [45.0519, 7.706], [45.0519, 7.654]]}
  bus: {kind: vehicle, count: 8, speed_mps: 10, relays: false, mast_m: 3,
    waypoints: [[45.0519, 7.654], [45.0519, 7.706], [45.0881, 7.706], [45.0881, 7.654]]}
  drone: {kind: uav, lat_deg: 45.07, lon_deg: 7.68, circle_m: 800, relays: false}
links:
  fibre: {type: wired, ends: [north, east, south, west, server], shared: false, rate: 1Gbps, delay: 1ms}
  cell_north: {type: radio, ends: [car, bus, north]}
  cell_east: {type: radio, ends: [car, bus, east]}
  cell_south: {type: radio, ends: [car, bus, south]}
  cell_west: {type: radio, ends: [car, bus, west]}
  air: {type: radio, ends: [drone, server]}
