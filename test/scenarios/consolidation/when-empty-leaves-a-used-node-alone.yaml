nodes:
  - {name: roomy, pool: default, type: large, pods: [web]}
  - {name: idle, pool: default}
expect:
  remove: [{nodes: [idle], reason: Empty}]
  keep: {roomy: NotEmpty}
---
kind: NodePool
metadata: {name: default}
spec:
  disruption: {consolidationPolicy: WhenEmpty, budgets: [{nodes: 100%}]}
---
kind: PodTemplate
metadata: {name: web}
