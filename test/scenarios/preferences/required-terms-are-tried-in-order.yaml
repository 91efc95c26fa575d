expect:
  launch: [{types: [medium]}]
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
              - matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [nowhere]}]
              - matchExpressions: [{key: node.kubernetes.io/instance-type, operator: In, values: [medium]}]
              - matchExpressions: [{key: node.kubernetes.io/instance-type, operator: In, values: [small]}]
