# Each node could be a fifth cheaper, and the oversized one a half.
types:
  - {name: small, cpu: 4, price: 0.8}
  - {name: dear, cpu: 4, price: 1.0}
  - {name: large, cpu: 5, price: 1.6}
nodes:
  - {name: kept, type: dear, pool: default, pods: [job]}
  - {name: plain, type: dear, pool: default, pods: [web]}
  - {name: oversized, type: large, pool: default, pods: [job]}
expect:
  remove: any
  removed: 2
  keep: {kept: BelowMargin}
---
kind: NodePool
metadata: {name: default}
spec: {disruption: {budgets: [{nodes: 100%}]}}
---
kind: PodTemplate
metadata: {name: job}
template:
  metadata: {ownerReferences: [{apiVersion: batch/v1, kind: Job, name: job, uid: job, controller: true}]}
  spec: {containers: [{resources: {requests: {cpu: "4"}}}]}
---
kind: PodTemplate
metadata: {name: web}
template: {spec: {containers: [{resources: {requests: {cpu: "4"}}}]}}
