# Reported in aws/karpenter-provider-aws#2734. The Node is a dead instance's, and the claim's own has yet to join.
nodes:
  - name: reused
    node: {spec: {providerID: dead, taints: [{key: node.kubernetes.io/unreachable, effect: NoSchedule}]}}
expect:
  place: [{node: fresh}]
  keep: {fresh: NotInitialized}
---
kind: NodeClaim
metadata:
  name: fresh
  labels: {karpenter.sh/nodepool: default, kubernetes.io/hostname: reused}
status:
  providerID: alive
  nodeName: reused
  allocatable: {cpu: "4", pods: "110"}
  conditions:
    - {type: Launched, status: "True", reason: Launched, message: "", lastTransitionTime: "2026-01-05T11:59:00Z"}
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
