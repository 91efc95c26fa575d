flags: [--feature-gates=StaticCapacity=true]
types:
  - {name: small, cpu: 4, price: 1, reserved: 1}
expect:
  launch: [{capacityType: reserved}, {capacityType: on-demand}]
---
kind: NodePool
metadata: {name: fixed}
spec:
  replicas: 2
