types:
  - {name: small, cpu: 4, price: 1, spot: 0.4}
nodes:
  - {name: old, pool: default, pods: [web]}
expect:
  remove: [{nodes: [old], launch: [{capacityTypes: [spot]}]}]
---
kind: PodTemplate
metadata: {name: web}
