nodes:
  - {name: first, pool: default, type: large, pods: [web]}
  - {name: later, pool: default, type: large, pods: [web, web]}
expect:
  remove: [{nodes: [first], launch: [{type: small}], nextToGo: [later]}]
---
kind: NodePool
metadata: {name: default}
spec:
  disruption:
    budgets:
      - {nodes: "1"}
---
kind: PodTemplate
metadata: {name: web}
