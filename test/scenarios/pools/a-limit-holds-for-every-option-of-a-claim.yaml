expect:
  launch: [{types: [small, medium]}]
---
kind: NodePool
metadata: {name: default}
spec:
  limits: {cpu: "15"}
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
