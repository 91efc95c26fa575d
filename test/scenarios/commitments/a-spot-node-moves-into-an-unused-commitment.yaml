# On demand it has the higher price, but the bill falls.
types:
  - {name: small, cpu: 4, price: 1.0, spot: 0.4}
  - {name: large, cpu: 16, price: 3.6, spot: 1.5}
nodes:
  - {name: old, pool: default, capacityType: spot, pods: [web, web, web, web]}
expect:
  remove: [{reason: Underutilized, nodes: [old], launch: [{type: small, capacityTypes: [on-demand]}]}]
  cost: 0.6
---
kind: Commitment
metadata: {name: plan}
spec: {hourlyAmount: "0.6", discount: 40%}
---
kind: Deployment
metadata: {name: web}
spec: {replicas: 0}
