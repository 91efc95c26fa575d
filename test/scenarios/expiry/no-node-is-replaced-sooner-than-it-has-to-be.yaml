nodes:
  - {name: a, pool: default, pods: [web], claim: {spec: {expireAfter: 26h31m}}}
  - {name: b, pool: default, pods: [web], claim: {spec: {expireAfter: 26h31m}}}
  - {name: c, pool: default, pods: [web], claim: {spec: {expireAfter: 26h31m}}}
  - {name: d, pool: default, pods: [web], claim: {spec: {expireAfter: 26h31m}}}
  - {name: e, pool: default, pods: [web], claim: {spec: {expireAfter: 26h31m}}}
  - {name: f, pool: default, pods: [web], claim: {spec: {expireAfter: 26h31m}}}
  - {name: g, pool: default, pods: [web], claim: {spec: {expireAfter: 26h31m}}}
  - {name: h, pool: default, pods: [web], claim: {spec: {expireAfter: 26h31m}}}
  - {name: i, pool: default, pods: [web], claim: {spec: {expireAfter: 26h31m}}}
  - {name: j, pool: default, pods: [web], claim: {spec: {expireAfter: 26h31m}}}
expect:
  removed: 0
---
kind: PodTemplate
metadata: {name: web}
template:
  spec:
    containers: [{resources: {requests: {cpu: "4"}}}]
---
kind: NodePool
metadata: {name: default}
spec:
  disruption: {consolidateAfter: Never}
