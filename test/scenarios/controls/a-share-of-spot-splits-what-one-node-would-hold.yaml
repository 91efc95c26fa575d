# One large spot node would be cheapest, but only three quarters may be spot.
types:
  - {name: small, cpu: 4, price: 1.0, spot: 0.4}
  - {name: large, cpu: 16, price: 3.6, spot: 1.4}
expect:
  launch:
    - {type: small, capacityTypes: [spot]}
    - {type: small, capacityTypes: [spot]}
    - {type: small, capacityTypes: [spot]}
    - {type: small, capacityTypes: [on-demand]}
---
kind: NodePool
metadata: {name: default, annotations: {joiner.sh/max-spot: 75%}}
---
kind: Deployment
metadata: {name: web}
spec: {replicas: 16}
