# The second move must not leave its zone to the cloud, which could pick that of the first.
nodes:
  - {name: one, pool: default, zone: a, drifted: true, pods: [web]}
  - {name: two, pool: default, zone: b, drifted: true, pods: [web]}
expect:
  remove:
    - {reason: Drifted, launch: [{zones: [a]}]}
    - {reason: Drifted, launch: [{zones: [b]}]}
---
kind: NodePool
metadata: {name: default}
spec: {disruption: {budgets: [{nodes: 100%}]}}
---
kind: PodTemplate
metadata: {name: web}
template:
  metadata:
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: web, controller: true}]
  spec:
    containers: [{name: web, resources: {requests: {cpu: 3}}}]
