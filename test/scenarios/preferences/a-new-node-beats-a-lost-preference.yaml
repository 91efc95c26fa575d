nodes:
  - {name: in-a, zone: a}
expect:
  launch: [{zones: [b]}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    spec:
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 50
              preference: {matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [b]}]}
