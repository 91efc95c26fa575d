nodes:
  - {name: a, pool: default, pods: [web], claim: {spec: {expireAfter: 24h}}}
expect:
  keep: {a: ExpiryBlocked}
---
kind: PodTemplate
metadata: {name: web}
template:
  spec:
    containers: [{resources: {requests: {cpu: "4"}}}]
    nodeSelector: {kubernetes.io/hostname: a}
