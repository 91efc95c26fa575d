nodes:
  - {name: a, pool: default, pods: [web], claim: {spec: {expireAfter: 24h}}}
  - {name: b, pool: default, pods: [web], claim: {spec: {expireAfter: 24h}}}
expect:
  remove: [{reason: Expired, nodes: [a], launch: [{}]}]
  keep: {b: Budget}
---
kind: NodePool
metadata: {name: default}
spec:
  disruption:
    budgets:
      - {nodes: "0"}
---
kind: PodTemplate
metadata: {name: web}
template:
  spec:
    containers: [{resources: {requests: {cpu: "4"}}}]
