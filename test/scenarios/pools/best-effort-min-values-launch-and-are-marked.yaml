# Reported in kubernetes-sigs/karpenter#1034.
flags: [--min-values-policy=BestEffort]
expect:
  launch:
    - {zones: [a], minValuesRelaxed: true}
    - {zones: [b], minValuesRelaxed: true}
    - {zones: [c], minValuesRelaxed: true}
---
kind: NodePool
metadata: {name: default}
spec:
  template:
    spec:
      requirements:
        - {key: topology.kubernetes.io/zone, operator: Exists, minValues: 2}
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  template:
    spec:
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: web}}
          minDomains: 3
