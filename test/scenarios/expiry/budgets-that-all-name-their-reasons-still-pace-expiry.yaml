nodes:
  - {name: a, pool: default, pods: [web], claim: {spec: {expireAfter: 24h}}}
  - {name: b, pool: default, pods: [web], claim: {spec: {expireAfter: 24h}}}
  - {name: c, pool: default, pods: [web], claim: {spec: {expireAfter: 24h}}}
expect:
  remove: [{reason: Expired, nodeCount: 1, launch: [{pods: {web: 1}}]}]
---
kind: NodePool
metadata: {name: default}
spec:
  disruption:
    budgets: [{nodes: "1", reasons: [Drifted, Underutilized, Empty]}]
---
kind: PodTemplate
metadata: {name: web}
template:
  spec:
    containers: [{resources: {requests: {cpu: "4"}}}]
