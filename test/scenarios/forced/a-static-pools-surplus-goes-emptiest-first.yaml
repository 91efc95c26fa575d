flags: [--feature-gates=StaticCapacity=true]
nodes:
  - {name: a-pinned, pool: fixed, pods: [pinned]}
  - {name: b-idle, pool: fixed}
  - {name: c-busy, pool: fixed, pods: [web, web]}
expect:
  remove: any
  place: any
  removed: 2
  keep: {a-pinned: any}
---
kind: NodePool
metadata: {name: fixed}
spec:
  replicas: 1
  disruption:
    budgets:
      - {nodes: "0"}
---
kind: PodTemplate
metadata: {name: web}
---
kind: PodTemplate
metadata: {name: pinned}
template:
  metadata:
    annotations: {karpenter.sh/do-not-disrupt: "true"}
