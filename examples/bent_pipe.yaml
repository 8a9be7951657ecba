# A terminal reaches its gateway through whichever LEO satellite both can see, beside a competing flow.
nodes:
  server: {kind: server, lat_deg: 50.1, lon_deg: 8.7}
  terminal: {kind: ground, lat_deg: 53.1, lon_deg: 8.8}
  shell: {kind: leo, count: 288, planes: 24, phasing: 1, altitude_km: 1100, inclination_deg: 60, trains: false}
links:
  pipe:
    type: satellite
    ends: [terminal, server]
    via: shell
    min_elevation_deg: 25
    handover_gap: 100ms
    rate: 2Mbps
    queue_frames: 50
    traffic:
      video: {type: on_off, rate: 1Mbps, mean_on: 10s, mean_off: 10s}
