flags: [--feature-gates=StaticCapacity=true]
nodes:
  - {name: stale, pool: fixed, drifted: true}
expect:
  remove: [{nodes: [stale], reason: Drifted, launch: [{pool: fixed}]}]
---
kind: NodePool
metadata: {name: fixed}
spec:
  replicas: 1
