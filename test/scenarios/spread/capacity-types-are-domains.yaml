types:
  - {name: small, cpu: 4, price: 1, spot: 0.3}
expect:
  launch:
    - {capacityTypes: [spot], pods: {web: 2}}
    - {capacityTypes: [on-demand], pods: {web: 2}}
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 4
  template:
    spec:
      topologySpreadConstraints:
        - topologyKey: karpenter.sh/capacity-type
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: web}}
