# Every client on its own wire to the server.
clients: 10
rate: 50Mbps
delay: 3ms
loss: 0
nodes:
  server: {kind: server}
  client: {kind: ground}
links:
  access: {type: wired, ends: [client, server], shared: false}
