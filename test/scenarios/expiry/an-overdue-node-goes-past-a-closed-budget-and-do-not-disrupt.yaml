nodes:
  - {name: aged, pool: default, pods: [pinned], claim: {spec: {expireAfter: 24h}}}
expect:
  remove: [{nodes: [aged], reason: Expired}]
---
kind: NodePool
metadata: {name: default}
spec:
  disruption:
    budgets:
      - {nodes: "0"}
---
kind: PodTemplate
metadata: {name: pinned}
template:
  metadata:
    annotations: {karpenter.sh/do-not-disrupt: "true"}
