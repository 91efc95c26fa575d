expect:
  launch: [{zones: [c]}]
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
            - weight: 1
              preference: {matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [b]}]}
            - weight: 100
              preference: {matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [nowhere]}]}
            - weight: 50
              preference: {matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [c]}]}
