nodes:
  - {name: stale, pool: default, type: large, pods: [web, web, web]}
expect:
  remove: [{nodes: [stale], reason: Drifted, launch: [{}, {}, {}]}]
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
metadata: {name: web}
template:
  spec:
    containers: [{resources: {requests: {cpu: "4"}}}]
