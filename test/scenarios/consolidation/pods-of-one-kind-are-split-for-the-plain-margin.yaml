# Any pod can take any other's place, so none goes astray.
types:
  - {name: small, cpu: 4, price: 1.0}
  - {name: dear, cpu: 8, price: 2.2}
nodes:
  - {name: old, pool: default, type: dear, pods: [web, web, web, web, web, web, web, web]}
expect:
  remove: [{nodes: [old], launch: [{type: small}, {type: small}]}]
---
kind: PodTemplate
metadata: {name: web}
