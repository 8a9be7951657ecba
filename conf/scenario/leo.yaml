# An Earth-observation fleet that trains on board: 24 sun-synchronous satellites, and three stations behind one server.
# Twelve share a plane and hand models along it to the one that has a pass. Twelve cubesats wait for their own passes.
epoch: "2026-04-27T00:00:00Z"
nodes:
  server: {kind: server, lat_deg: 48.08, lon_deg: 11.28}
  svalbard: {kind: ground, lat_deg: 78.23, lon_deg: 15.41, antennas: 2, trains: false}
  troll: {kind: ground, lat_deg: -72.01, lon_deg: 2.53, antennas: 1, trains: false}
  weilheim: {kind: ground, lat_deg: 47.88, lon_deg: 11.08, antennas: 1, trains: false}
  sat: {kind: leo, count: 12, altitude_km: 550, inclination_deg: 97.6, stores: true}
  cubesat: {kind: leo, count: 12, walker: star, planes: 3, phasing: 1, raan_deg: 30, altitude_km: 500,
    inclination_deg: 97.4, relays: false}
links:
  pass:
    type: satellite
    ends: [sat, cubesat, server]
    via: [svalbard, troll, weilheim]
    shared: false
    min_elevation_deg: 10
    downlink: {bandwidth: 40MHz}
    uplink: {bandwidth: 500kHz}  # a command link: the model goes up far more slowly than updates come down
  crosslink: {type: satellite, ends: [sat], topology: ring, rate: 1Mbps}
