# The commitment pays for one small node. The other costs $0.40 as spot.
types:
  - {name: small, cpu: 4, price: 1.0, spot: 0.4}
  - {name: large, cpu: 16, price: 3.6, spot: 1.5}
expect:
  launch:
    - {type: small, capacityTypes: [on-demand], pods: {web: 4}}
    - {type: small, capacityType: spot, pods: {web: 4}}
  cost: 1.0
---
kind: Commitment
metadata: {name: plan}
spec: {hourlyAmount: "0.6", discount: 40%}
---
kind: Deployment
metadata: {name: web}
spec: {replicas: 8}
