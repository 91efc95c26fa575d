# Reported in kubernetes-sigs/karpenter#1569. Only the node in zone a has room, but the new revision is there already.
types:
  - {name: small, cpu: 4, price: 1, zones: [a, b]}
nodes:
  - {name: in-a, zone: a, pods: [new]}
  - {name: in-b, zone: b, pods: [old, old, old, other]}
expect:
  launch: [{zones: [b], pods: {web: 1}}]
---
kind: Pod
metadata:
  name: web
  labels: {pod-template-hash: new}
spec:
  topologySpreadConstraints:
    - topologyKey: topology.kubernetes.io/zone
      maxSkew: 1
      whenUnsatisfiable: DoNotSchedule
      labelSelector: {matchLabels: {app: web}}
      matchLabelKeys: [pod-template-hash]
---
kind: PodTemplate
metadata: {name: old}
template:
  metadata:
    labels: {app: web, pod-template-hash: old}
---
kind: PodTemplate
metadata: {name: new}
template:
  metadata:
    labels: {app: web, pod-template-hash: new}
---
kind: PodTemplate
metadata: {name: other}
