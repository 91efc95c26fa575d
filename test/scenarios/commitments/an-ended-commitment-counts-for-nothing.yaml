# It ended a day ago.
types:
  - {name: small, cpu: 4, price: 1.0, spot: 0.4}
  - {name: large, cpu: 16, price: 3.6, spot: 1.5}
expect:
  launch: [{type: small, capacityType: spot, pods: {web: 4}}]
  cost: 0.4
---
kind: Commitment
metadata: {name: plan}
spec: {hourlyAmount: "0.6", discount: 40%, ends: "2026-01-04T12:00:00Z"}
---
kind: Deployment
metadata: {name: web}
spec: {replicas: 4}
