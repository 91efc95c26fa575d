flags: [--feature-gates=StaticCapacity=true]
nodes:
  - {name: a, pool: default, claim: &aged {spec: {expireAfter: 24h}}}
  - {name: b, pool: default, claim: *aged}
expect:
  remove: [{reason: Expired, nodes: [a]}]
  keep: {b: NoStaticReplacement}
---
kind: NodePool
metadata: {name: default}
spec:
  replicas: 2
  limits: {nodes: 2}
  disruption:
    budgets:
      - {nodes: 100%}
