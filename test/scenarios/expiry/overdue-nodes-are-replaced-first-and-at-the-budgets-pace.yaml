nodes:
  - {name: a, pool: default, pods: [web], claim: {spec: {expireAfter: 24h}}}
  - {name: b, pool: default, pods: [web], claim: {spec: {expireAfter: 24h}}}
  - {name: c, pool: default, pods: [web], claim: {spec: {expireAfter: 24h}}}
  - {name: d, pool: default, pods: [web], claim: {spec: {expireAfter: 24h}}}
  - {name: e, pool: default, pods: [web], claim: {spec: {expireAfter: 24h}}}
  - {name: f, pool: default, pods: [web], claim: {spec: {expireAfter: 24h}}}
  - {name: g, pool: default, pods: [web], claim: {spec: {expireAfter: 24h}}}
  - {name: h, pool: default, pods: [web], claim: {spec: {expireAfter: 24h}}}
  - {name: i, pool: default, pods: [web], claim: {spec: {expireAfter: 24h}}}
  - {name: j, pool: default, pods: [web], claim: {spec: {expireAfter: 24h}}}
expect:
  remove:
    - {reason: Expired, nodeCount: 1, launch: [{pods: {web: 1}}]}
    - {reason: Expired, nodeCount: 1, launch: [{pods: {web: 1}}]}
---
kind: NodePool
metadata: {name: default}
spec:
  disruption:
    budgets:
      - {nodes: 20%}
---
kind: PodTemplate
metadata: {name: web}
template:
  spec:
    containers: [{resources: {requests: {cpu: "4"}}}]
