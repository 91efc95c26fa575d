# The node's memory is overdrawn, which kube-scheduler ignores for a pod that asks for none.
nodes:
  - {name: old, pods: [hog]}
expect:
  place: [{node: old, pods: {web: 1}}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
---
kind: PodTemplate
metadata: {name: hog}
template:
  spec:
    containers: [{resources: {requests: {memory: 65Gi}}}]
