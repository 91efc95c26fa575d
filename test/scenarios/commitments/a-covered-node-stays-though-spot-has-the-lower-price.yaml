# Moving it would add the price of spot to the bill.
types:
  - {name: small, cpu: 4, price: 1.0, spot: 0.4}
  - {name: large, cpu: 16, price: 3.6, spot: 1.5}
nodes:
  - {name: old, pool: default, pods: [web]}
expect:
  keep: {old: Committed}
  cost: 0.6
---
kind: Commitment
metadata: {name: plan}
spec: {hourlyAmount: "0.6", discount: 40%}
---
kind: Deployment
metadata: {name: web}
spec: {replicas: 0}
