nodes:
  - {name: stale, pool: default, pods: [web]}
expect:
  remove: [{nodes: [stale], reason: Drifted, launch: [{type: large}]}]
---
kind: NodePool
metadata: {name: default}
spec:
  template:
    spec:
      requirements:
        - {key: node.kubernetes.io/instance-type, operator: In, values: [large]}
---
kind: PodTemplate
metadata: {name: web}
