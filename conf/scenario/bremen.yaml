# The set-up of Razmi et al. (arXiv 2206.01952): ten satellites in ten planes, and one station in Bremen.
# The planes' spacing, the phases and the rate are ours.
epoch: "2026-04-27T00:00:00Z"
nodes:
  server: {kind: server, lat_deg: 53.08, lon_deg: 8.8}
  low: {kind: leo, count: 5, walker: delta, planes: 5, phasing: 1, altitude_km: 500, inclination_deg: 80}
  high: {kind: leo, count: 5, walker: delta, planes: 5, phasing: 1, altitude_km: 2000, inclination_deg: 80,
    raan_deg: 36}
links:
  pass: {type: satellite, ends: [low, high, server], shared: false, min_elevation_deg: 10, rate: 10Mbps}
