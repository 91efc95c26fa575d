# Reported in aws/karpenter-provider-aws#3647.
types:
  - {name: large, cpu: 16, price: 4, volumes: 5}
expect:
  launch: [{pods: {db: 5}}, {pods: {db: 5}}, {pods: {db: 5}}, {pods: {db: 5}}]
---
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 20
  template:
    spec:
      containers: [{resources: {requests: {cpu: "0.1"}}}]
  volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: disk}}]
---
kind: StorageClass
metadata: {name: disk}
