flags: [--feature-gates=StaticCapacity=true]
types:
  - {name: small, cpu: 4, price: 1.0}
  - {name: huge, cpu: 192, price: 48.0}
expect:
  launch: [{type: small}, {type: small}]
---
kind: NodePool
metadata: {name: default}
spec: {replicas: 3}
---
kind: CapacityQuota
metadata: {name: all}
spec: {limits: {resources: {cpu: 10}}}
