nodes:
  - {name: roomy, pool: default, type: large, pods: [db]}
expect:
  keep: {roomy: RollingOut}
---
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 1
status: {replicas: 1, currentRevision: old, updateRevision: new}
