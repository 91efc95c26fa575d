# A large node is far too big, but it is paid for.
types:
  - {name: small, cpu: 4, price: 1.0, spot: 0.4}
  - {name: large, cpu: 16, price: 3.6, spot: 1.5}
expect:
  launch: [{types: [large], capacityTypes: [on-demand], pods: {web: 2}}]
  cost: 2.16
---
kind: Commitment
metadata: {name: plan}
spec: {hourlyAmount: "2.16", discount: 40%, requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [large]}]}
---
kind: Deployment
metadata: {name: web}
spec: {replicas: 2}
