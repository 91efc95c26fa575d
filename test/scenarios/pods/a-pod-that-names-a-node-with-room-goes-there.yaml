nodes:
  - {name: first}
  - {name: second}
expect:
  place: [{node: second}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    spec:
      nodeSelector: {kubernetes.io/hostname: second}
