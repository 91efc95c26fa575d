# It would cover a tenth of the node, and the other $0.90 is more than the price of spot.
types:
  - {name: small, cpu: 4, price: 1.0, spot: 0.4}
  - {name: large, cpu: 16, price: 3.6, spot: 1.5}
expect:
  launch: [{type: small, capacityType: spot, pods: {web: 4}}]
  cost: 0.46
---
kind: Commitment
metadata: {name: plan}
spec: {hourlyAmount: "0.06", discount: 40%}
---
kind: Deployment
metadata: {name: web}
spec: {replicas: 4}
