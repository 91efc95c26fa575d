flags: [--feature-gates=StaticCapacity=true]
nodes:
  - {name: old, pool: fixed, leaving: true}
expect:
  launch: [{pool: fixed}]
---
kind: NodePool
metadata: {name: fixed}
spec:
  replicas: 2
  limits: {nodes: "2"}
