# It allows two spot nodes, so the third is on demand.
types:
  - {name: small, cpu: 4, price: 1.0, spot: 0.4}
expect:
  launch:
    - {capacityTypes: [spot]}
    - {capacityTypes: [spot]}
    - {capacityTypes: [on-demand]}
  cost: 1.8
---
kind: CapacityQuota
metadata: {name: cap}
spec: {selector: {matchLabels: {karpenter.sh/capacity-type: spot}}, limits: {resources: {joiner.sh/hourly-cost: "0.9"}}}
---
kind: Deployment
metadata: {name: web}
spec: {replicas: 12}
