types:
  - {name: small, cpu: 4, price: 1, spot: 0.3, variants: 20}
  - {name: large, cpu: 16, price: 3, spot: 0.9}
nodes:
  - {name: roomy, pool: default, type: large, capacityType: spot, pods: [web]}
expect:
  keep: {roomy: SpotToSpotOff}
---
kind: PodTemplate
metadata: {name: web}
