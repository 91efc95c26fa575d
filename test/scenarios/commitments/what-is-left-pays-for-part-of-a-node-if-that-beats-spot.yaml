# It covers nine tenths of the node, and the other $0.10 is less than the price of spot.
types:
  - {name: small, cpu: 4, price: 1.0, spot: 0.4}
  - {name: large, cpu: 16, price: 3.6, spot: 1.5}
expect:
  launch: [{type: small, capacityTypes: [on-demand], pods: {web: 4}}]
  cost: 0.64
---
kind: Commitment
metadata: {name: plan}
spec: {hourlyAmount: "0.54", discount: 40%}
---
kind: Deployment
metadata: {name: web}
spec: {replicas: 4}
