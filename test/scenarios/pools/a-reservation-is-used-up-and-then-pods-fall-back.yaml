types:
  - {name: small, cpu: 4, price: 1, reserved: 2}
expect:
  launch: [{capacityTypes: [reserved]}, {capacityTypes: [reserved]}, {capacityTypes: [on-demand]}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 12
