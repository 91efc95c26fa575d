# A daemon's pod leaves a node empty.
nodes:
  - {name: idle, pool: default, pods: [logs]}
expect:
  remove: [{nodes: [idle], reason: Empty, launch: []}]
---
kind: DaemonSet
metadata: {name: logs}
