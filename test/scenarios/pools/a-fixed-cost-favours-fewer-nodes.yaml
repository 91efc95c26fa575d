flags: [--node-fixed-cost=0.5]
types:
  - {name: small, cpu: 4, price: 1}
  - {name: medium, cpu: 8, price: 2.2}
expect:
  launch: [{type: medium}]
  cost: 2.2
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 8
