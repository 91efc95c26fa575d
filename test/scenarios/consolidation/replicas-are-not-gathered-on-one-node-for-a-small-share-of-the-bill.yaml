# Both replicas would fit on one node, but that saves only 1% of what the pool costs.
types:
  - {name: small, cpu: 4, price: 1}
  - {name: vast, cpu: 64, price: 98}
nodes:
  - {name: one, pool: default, pods: [web]}
  - {name: two, pool: default, pods: [web]}
  - {name: full, pool: default, type: vast, pods: [database]}
expect:
  keep: {one: BelowMargin, two: BelowMargin, full: NoCheaperFit}
---
kind: PodTemplate
metadata: {name: web}
template:
  metadata:
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: web, controller: true}]
---
kind: PodTemplate
metadata: {name: database}
template:
  spec:
    containers: [{name: database, resources: {requests: {cpu: 64}}}]
