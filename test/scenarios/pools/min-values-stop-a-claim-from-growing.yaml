# All 16 pods on one node would leave only one type.
expect:
  launch:
    - {types: [medium, large], minValuesRelaxed: false}
    - {types: [medium, large], minValuesRelaxed: false}
---
kind: NodePool
metadata: {name: default}
spec:
  template:
    spec:
      requirements:
        - {key: node.kubernetes.io/instance-type, operator: Exists, minValues: 2}
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 16
