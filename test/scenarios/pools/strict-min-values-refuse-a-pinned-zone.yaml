# Reported in kubernetes-sigs/karpenter#1034.
expect:
  refuse: [{pods: {web: 3}, reason: MinValues, says: 2 values of topology.kubernetes.io/zone}]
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
