expect:
  launch: [{zones: [a]}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [a]}]
              - matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [nowhere]}]
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 50
              preference: {matchExpressions: [{key: node.kubernetes.io/instance-type, operator: In, values: [nothing]}]}
