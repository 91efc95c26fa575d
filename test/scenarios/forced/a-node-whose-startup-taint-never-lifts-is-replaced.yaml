# Reported in kubernetes-sigs/karpenter#3242.
nodes:
  - name: stuck
    pool: default
    initialized: false
    claim: {spec: {startupTaints: [{key: cni, effect: NoSchedule}]}}
    node: {spec: {taints: [{key: cni, effect: NoSchedule}]}}
expect:
  remove: [{nodes: [stuck], reason: NeverInitialized}]
  launch: [{pods: {web: 1}}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
