# Reported in kubernetes-sigs/karpenter#2423. The template has changed since the claim was made.
nodes:
  - name: stale
    pool: default
    pods: [logs]
    claim: {metadata: {annotations: {karpenter.sh/nodepool-hash: "1", karpenter.sh/nodepool-hash-version: v3}}}
expect:
  remove: [{nodes: [stale], reason: Drifted, launch: []}]
---
kind: NodePool
metadata: {name: default}
spec:
  disruption: {consolidateAfter: Never}
  template: {metadata: {labels: {generation: second}}}
---
kind: DaemonSet
metadata: {name: logs}
