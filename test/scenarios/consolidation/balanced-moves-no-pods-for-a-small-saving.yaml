# Moving all the pool's pods would save a fifth of its price.
types:
  - {name: small, cpu: 4, price: 1}
  - {name: newer, cpu: 4, price: 0.8}
nodes:
  - {name: old, pool: default, pods: [web, web, web]}
expect:
  keep: {old: Unbalanced}
---
kind: NodePool
metadata: {name: default}
spec:
  disruption: {consolidationPolicy: Balanced}
---
kind: PodTemplate
metadata: {name: web}
