nodes:
  - {name: old}
expect:
  place: [{node: old, pods: {web: 3}}]
  launch: [{pods: {web: 1}}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 4
---
kind: DaemonSet
metadata: {name: logs}
