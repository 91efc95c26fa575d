nodes:
  - name: new
    pool: default
    initialized: false
    claim: {spec: {startupTaints: [{key: cni, effect: NoSchedule}]}}
    node: {spec: {taints: [{key: cni, effect: NoSchedule}, {key: node.kubernetes.io/not-ready, effect: NoSchedule}]}}
flags: [--initialization-timeout=48h]
expect:
  place: [{node: new, pods: {web: 4}}]
  launch: [{pods: {web: 1}}]
  keep: {new: NotInitialized}
---
kind: NodePool
metadata: {name: default}
spec:
  template:
    spec:
      startupTaints: [{key: cni, effect: NoSchedule}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 5
