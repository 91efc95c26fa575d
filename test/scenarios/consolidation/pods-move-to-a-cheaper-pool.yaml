nodes:
  - {name: roomy, pool: big, type: large, pods: [web]}
expect:
  remove: [{nodes: [roomy], launch: [{pool: little}]}]
---
kind: NodePool
metadata: {name: big}
spec:
  template:
    spec:
      requirements:
        - {key: node.kubernetes.io/instance-type, operator: In, values: [large]}
---
kind: NodePool
metadata: {name: little}
spec:
  template:
    spec:
      requirements:
        - {key: node.kubernetes.io/instance-type, operator: In, values: [small]}
---
kind: PodTemplate
metadata: {name: web}
