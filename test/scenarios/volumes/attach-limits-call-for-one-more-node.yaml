# Reported in aws/karpenter-provider-aws#3647.
nodes:
  - {name: first, type: large, volumes: 5}
  - {name: second, type: large, volumes: 5}
  - {name: third, type: large, volumes: 5}
expect:
  place: [{pods: {db: 5}}, {pods: {db: 5}}, {pods: {db: 5}}]
  launch: [{pods: {db: 5}}]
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
