flags: [--feature-gates=StaticCapacity=true]
nodes:
  - {name: old, pool: fixed}
expect:
  launch: [{pool: fixed}, {pool: fixed}]
  keep: {old: Static}
---
kind: NodePool
metadata: {name: fixed}
spec:
  replicas: 3
