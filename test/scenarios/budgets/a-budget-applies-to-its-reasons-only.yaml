nodes:
  - {name: idle, pool: default}
  - {name: stale, pool: default, drifted: true, pods: [web]}
expect:
  remove: [{nodes: [idle], reason: Empty}]
  keep: {stale: Budget}
---
kind: NodePool
metadata: {name: default}
spec:
  disruption:
    budgets:
      - {nodes: "0", reasons: [Drifted, Underutilized]}
---
kind: PodTemplate
metadata: {name: web}
