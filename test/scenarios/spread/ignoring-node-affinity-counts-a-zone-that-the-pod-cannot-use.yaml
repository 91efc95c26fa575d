nodes:
  - {name: in-b, zone: b}
expect:
  launch: [{zones: [a], pods: {web: 1}}]
  refuse: [{pods: {web: 2}, reason: Spread}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  template:
    spec:
      nodeSelector: {topology.kubernetes.io/zone: a}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: web}}
          nodeAffinityPolicy: Ignore
