# Naming `later` would leave the new nodes unheld, and it has no room for the pods that then go astray.
types:
  - {name: small, cpu: 2, price: 1.0}
  - {name: dear, cpu: 4, price: 2.4}
nodes:
  - {name: first, pool: default, type: dear, pods: [web, web, web, web]}
  - {name: later, pool: default, type: dear, pods: [web, web, web, web]}
expect:
  remove: [{nodeCount: 1, launch: [{type: small}, {type: small}], nextToGo: []}]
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
