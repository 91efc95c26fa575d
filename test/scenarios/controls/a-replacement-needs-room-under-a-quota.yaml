# The old node counts until it is gone.
types:
  - {name: small, cpu: 4, price: 1.0}
nodes:
  - {name: old, pool: default, drifted: true, pods: [web]}
expect:
  keep: {old: DriftBlocked}
---
kind: CapacityQuota
metadata: {name: cap}
spec: {limits: {resources: {cpu: 4}}}
---
kind: Deployment
metadata: {name: web}
spec: {replicas: 0}
