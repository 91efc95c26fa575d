expect:
  launch:
    - {zones: [a], pods: {web: 2}}
    - {zones: [b], pods: {web: 2}}
    - {zones: [c], pods: {web: 2}}
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 6
  template:
    spec:
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: web}}
