# 20 CPUs cost $4.60 as 16 and 4, and more in any other way.
expect:
  launch: [{type: large}, {type: small}]
  cost: 4.6
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 20
