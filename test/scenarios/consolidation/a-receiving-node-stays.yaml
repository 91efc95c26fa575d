nodes:
  - {name: light, pool: default, pods: [web]}
  - {name: busy, pool: default, pods: [web, web, web]}
expect:
  remove: [{nodes: [light], place: [{node: busy}]}]
  keep: {busy: Receiving}
---
kind: NodePool
metadata: {name: default}
spec:
  disruption:
    budgets:
      - {nodes: 100%}
---
kind: PodTemplate
metadata: {name: web}
