# It expires at 18:00, and no node may go from 12:15 to 20:15.
nodes:
  - {name: a, pool: default, pods: [web], claim: {spec: {expireAfter: 30h}}}
expect:
  remove: [{reason: Expired, nodes: [a], launch: [{}]}]
---
kind: NodePool
metadata: {name: default}
spec:
  disruption:
    budgets:
      - {nodes: 10%}
      - {nodes: "0", schedule: "15 12 * * *", duration: 8h}
---
kind: PodTemplate
metadata: {name: web}
template:
  spec:
    containers: [{resources: {requests: {cpu: "4"}}}]
