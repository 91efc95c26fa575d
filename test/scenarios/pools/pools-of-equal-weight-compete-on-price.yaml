expect:
  launch: [{pool: middle, type: small}]
---
kind: NodePool
metadata: {name: first}
spec:
  template:
    spec:
      requirements:
        - {key: node.kubernetes.io/instance-type, operator: In, values: [large]}
---
kind: NodePool
metadata: {name: middle}
spec:
  template:
    spec:
      requirements:
        - {key: node.kubernetes.io/instance-type, operator: In, values: [small]}
---
kind: NodePool
metadata: {name: then}
spec:
  template:
    spec:
      requirements:
        - {key: node.kubernetes.io/instance-type, operator: In, values: [medium]}
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
