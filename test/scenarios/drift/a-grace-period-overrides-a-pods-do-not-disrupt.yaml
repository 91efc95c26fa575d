nodes:
  - {name: stale, pool: default, drifted: true, pods: [pinned], claim: {spec: {terminationGracePeriod: 1h}}}
expect:
  remove: [{nodes: [stale], reason: Drifted}]
---
kind: PodTemplate
metadata: {name: pinned}
template:
  metadata:
    annotations: {karpenter.sh/do-not-disrupt: "true"}
