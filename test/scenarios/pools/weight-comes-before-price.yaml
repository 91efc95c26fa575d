expect:
  launch: [{pool: heavy, type: large}]
---
kind: NodePool
metadata: {name: heavy}
spec:
  weight: 10
  template:
    spec:
      requirements:
        - {key: node.kubernetes.io/instance-type, operator: In, values: [large]}
---
kind: NodePool
metadata: {name: light}
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
