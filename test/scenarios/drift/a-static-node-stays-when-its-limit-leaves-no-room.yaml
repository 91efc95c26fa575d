flags: [--feature-gates=StaticCapacity=true]
nodes:
  - {name: stale, pool: fixed, drifted: true}
expect:
  keep: {stale: NoStaticReplacement}
---
kind: NodePool
metadata: {name: fixed}
spec:
  replicas: 1
  limits: {nodes: "1"}
