types:
  - {name: small, cpu: 4, price: 1.0}
  - {name: medium, cpu: 8, price: 1.97}
expect:
  launch:
    - {type: small, zones: [a], pods: {web: 2, api: 2}}
    - {type: small, zones: [b], pods: {web: 2, api: 2}}
---
kind: Deployment
metadata: {name: web}
spec: {replicas: 4}
---
kind: Deployment
metadata: {name: api}
spec: {replicas: 4}
