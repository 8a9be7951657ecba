# Four gliders below a buoy, and a laboratory on a fibre.
nodes:
  server: {kind: server, lat_deg: 43.5, lon_deg: 10.3}
  buoy: {kind: buoy, lat_deg: 43.5, lon_deg: 10.294, trains: false, aggregates: true}
  glider: {kind: deep_water, count: 4, lat_deg: 43.5, lon_deg: 10.294, depth_m: 1500, spread_m: 500}
  lab: {kind: ground, lat_deg: 45.0, lon_deg: 9.0}
links:
  sonar: {type: acoustic, ends: [glider, buoy]}
  shore: {type: radio, ends: [buoy, server]}
  fibre: {type: wired, ends: [lab, server], rate: 50Mbps}
