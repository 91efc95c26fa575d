# The budget would allow all three.
types:
  - {name: small, cpu: 4, price: 1.0}
nodes:
  - {name: a, pool: default, drifted: true, pods: [web, web, web, web]}
  - {name: b, pool: default, drifted: true, pods: [web, web, web, web]}
  - {name: c, pool: default, drifted: true, pods: [web, web, web, web]}
expect:
  remove: [{reason: Drifted, nodes: [a], launch: [{type: small}]}]
  keep: {b: DriftHeld, c: DriftHeld}
---
kind: NodePool
metadata: {name: default, annotations: {joiner.sh/canary-nodes: "1"}}
spec: {disruption: {budgets: [{nodes: 100%}]}}
---
kind: Deployment
metadata: {name: web}
spec: {replicas: 0}
