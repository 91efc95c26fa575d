# Two of its three nodes exist.
types:
  - {name: small, cpu: 4, price: 1.0}
nodes:
  - {name: foreign, pods: [web, web, web, web]}
  - {name: going, pool: one, leaving: true}
expect:
  launch: [{pods: {web: 4}}]
  refuse: [{pods: {web: 4}, reason: Quota, says: CapacityQuota cap past its nodes limit of 3}]
---
kind: NodePool
metadata: {name: one}
---
kind: NodePool
metadata: {name: two}
---
kind: CapacityQuota
metadata: {name: cap}
spec: {limits: {resources: {nodes: 3}}}
---
kind: Deployment
metadata: {name: web}
spec: {replicas: 8}
