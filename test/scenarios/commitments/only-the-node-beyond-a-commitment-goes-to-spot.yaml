# Either node would be cheaper as spot, but not both.
types:
  - {name: small, cpu: 4, price: 1.0, spot: 0.4}
  - {name: large, cpu: 16, price: 3.6, spot: 1.5}
nodes:
  - {name: one, pool: default, pods: [web, web, web, web]}
  - {name: two, pool: default, pods: [web, web, web, web]}
expect:
  remove: [{reason: Underutilized, nodeCount: 1, launch: [{type: small, capacityType: spot}]}]
  cost: 1.0
---
kind: Commitment
metadata: {name: plan}
spec: {hourlyAmount: "0.6", discount: 40%}
---
kind: Deployment
metadata: {name: web}
spec: {replicas: 0}
