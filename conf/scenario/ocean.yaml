# Three moorings west of Portugal. Each buoy gathers its instruments by sound and reaches the shore through one
# narrow satellite beam. With federation=hierarchical the buoys average their own instruments first.
epoch: "2026-04-27T00:00:00Z"
nodes:
  server: {kind: server, lat_deg: 38.7, lon_deg: -9.3}
  sat: {kind: geo, lon_deg: -15, trains: false}
  buoy_shelf: {kind: buoy, lat_deg: 39.0, lon_deg: -9.7, trains: false, stores: true, aggregates: true}
  buoy_slope: {kind: buoy, lat_deg: 39.0, lon_deg: -10.3, trains: false, stores: true, aggregates: true}
  buoy_plain: {kind: buoy, lat_deg: 38.0, lon_deg: -12.0, trains: false, stores: true, aggregates: true}
  sensor: {kind: shallow_water, count: 8, lat_deg: 39.0, lon_deg: -9.7, depth_m: 50, spread_m: 400, battery_wh: 1000}
  glider: {kind: deep_water, count: 6, lat_deg: 39.0, lon_deg: -10.3, depth_m: 1500, circle_m: 1000, battery_wh: 3000}
  lander: {kind: deep_ocean, count: 6, lat_deg: 38.0, lon_deg: -12.0, depth_m: 5000, spread_m: 2500, battery_wh: 6000}
links:
  shelf: {type: acoustic, ends: [sensor, buoy_shelf], modem: short_range, wind_mps: 8, shipping: 0.8}
  slope: {type: acoustic, ends: [glider, buoy_slope], modem: mid_range, wind_mps: 8}
  plain: {type: acoustic, ends: [lander, buoy_plain], modem: long_range, wind_mps: 8, shipping: 0.2}
  beam: {type: satellite, ends: [buoy_shelf, buoy_slope, buoy_plain, sat], rate: 64kbps, transmit_w: 20}
  feeder: {type: satellite, ends: [sat, server], rate: 10Mbps}
