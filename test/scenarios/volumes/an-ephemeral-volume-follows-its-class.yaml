expect:
  launch: [{zones: [b, c]}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    spec:
      volumes:
        - {name: scratch, ephemeral: {volumeClaimTemplate: {spec: {storageClassName: disk}}}}
---
kind: StorageClass
metadata: {name: disk}
allowedTopologies:
  - matchLabelExpressions: [{key: topology.kubernetes.io/zone, values: [b, c]}]
