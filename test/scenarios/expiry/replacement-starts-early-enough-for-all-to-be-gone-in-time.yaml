# Ten nodes, one at a time, need two and a half hours.
nodes:
  - {name: a, pool: default, pods: [web], claim: {spec: {expireAfter: 26h30m}}}
  - {name: b, pool: default, pods: [web], claim: {spec: {expireAfter: 26h30m}}}
  - {name: c, pool: default, pods: [web], claim: {spec: {expireAfter: 26h30m}}}
  - {name: d, pool: default, pods: [web], claim: {spec: {expireAfter: 26h30m}}}
  - {name: e, pool: default, pods: [web], claim: {spec: {expireAfter: 26h30m}}}
  - {name: f, pool: default, pods: [web], claim: {spec: {expireAfter: 26h30m}}}
  - {name: g, pool: default, pods: [web], claim: {spec: {expireAfter: 26h30m}}}
  - {name: h, pool: default, pods: [web], claim: {spec: {expireAfter: 26h30m}}}
  - {name: i, pool: default, pods: [web], claim: {spec: {expireAfter: 26h30m}}}
  - {name: j, pool: default, pods: [web], claim: {spec: {expireAfter: 26h30m}}}
expect:
  remove: [{reason: Expired, nodes: [a], launch: [{}]}]
---
kind: PodTemplate
metadata: {name: web}
template:
  spec:
    containers: [{resources: {requests: {cpu: "4"}}}]
