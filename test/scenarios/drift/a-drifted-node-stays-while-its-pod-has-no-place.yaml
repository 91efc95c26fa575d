nodes:
  - {name: stale, pool: default, type: large, pods: [big]}
expect:
  keep: {stale: DriftBlocked}
---
kind: NodePool
metadata: {name: default}
spec:
  template:
    spec:
      requirements:
        - {key: node.kubernetes.io/instance-type, operator: In, values: [small]}
---
kind: PodTemplate
metadata: {name: big}
template:
  spec:
    containers: [{resources: {requests: {cpu: "10"}}}]
