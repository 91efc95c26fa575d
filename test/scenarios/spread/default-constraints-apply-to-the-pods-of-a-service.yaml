flags:
  - "--scheduler-config={podTopologySpread: {defaultConstraints: [{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule}]}}"
expect:
  launch: [{zones: [a]}, {zones: [b]}, {zones: [c]}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
---
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
