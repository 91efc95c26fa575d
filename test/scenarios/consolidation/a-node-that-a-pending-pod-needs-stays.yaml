nodes:
  - {name: idle, pool: default}
expect:
  place: [{node: idle}]
  keep: {idle: Nominated}
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
