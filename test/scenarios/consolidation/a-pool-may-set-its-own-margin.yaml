types:
  - {name: small, cpu: 4, price: 1}
  - {name: newer, cpu: 4, price: 0.97}
nodes:
  - {name: old, pool: default, pods: [web]}
expect:
  remove: [{nodes: [old], launch: [{types: [newer]}]}]
---
kind: NodePool
metadata:
  name: default
  annotations: {joiner.sh/consolidation-margin: 2%}
---
kind: PodTemplate
metadata: {name: web}
