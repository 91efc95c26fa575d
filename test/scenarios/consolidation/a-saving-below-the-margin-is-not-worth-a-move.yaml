types:
  - {name: small, cpu: 4, price: 1}
  - {name: newer, cpu: 4, price: 0.97}
nodes:
  - {name: old, pool: default, pods: [web]}
expect:
  keep: {old: BelowMargin}
---
kind: PodTemplate
metadata: {name: web}
