nodes:
  - {name: in-a, zone: a, pods: [web, web]}
expect:
  place: [{node: in-a, pods: {web: 2}}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  template:
    spec:
      topologySpreadConstraints:
        - {topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}
