nodes:
  - {name: a, pool: default, pods: [web], claim: {spec: {expireAfter: 24h5m}}}
expect:
  keep: {a: PodDoNotDisrupt}
---
kind: PodTemplate
metadata: {name: web}
template:
  spec:
    containers: [{resources: {requests: {cpu: "4"}}}]
  metadata:
    annotations: {karpenter.sh/do-not-disrupt: "true"}
