# Reported in aws/karpenter-provider-aws#799.
types:
  - {name: tiny, cpu: 2, price: 0.5}
  - {name: small, cpu: 4, price: 1.0}
nodes:
  - {name: old, type: tiny, pods: [other]}
expect:
  launch: [{type: small}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    spec:
      containers: [{resources: {requests: {cpu: "1500m"}}}]
---
kind: PodTemplate
metadata: {name: other}
---
kind: DaemonSet
metadata: {name: agent}
spec:
  updateStrategy: {type: OnDelete}
  template:
    spec:
      containers: [{resources: {requests: {cpu: "1"}}}]
---
kind: Pod
metadata:
  name: agent-old
  ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: agent, uid: agent, controller: true}]
spec:
  nodeName: old
  containers: [{resources: {requests: {cpu: "100m"}}}]
status: {phase: Running}
