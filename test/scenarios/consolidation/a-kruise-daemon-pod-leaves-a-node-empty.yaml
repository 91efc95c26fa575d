# Reported in kubernetes-sigs/karpenter#1366.
nodes:
  - {name: idle, pool: default}
expect:
  remove: [{nodes: [idle], reason: Empty}]
---
kind: Pod
metadata:
  name: agent-idle
  ownerReferences: [{apiVersion: apps.kruise.io/v1alpha1, kind: DaemonSet, name: agent, uid: agent, controller: true}]
spec:
  nodeName: idle
status: {phase: Running}
