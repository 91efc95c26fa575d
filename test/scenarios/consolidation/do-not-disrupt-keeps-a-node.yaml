nodes:
  - {name: marked, pool: default, node: {metadata: {annotations: {karpenter.sh/do-not-disrupt: "true"}}}}
  - {name: pinned, pool: default, type: large, pods: [always]}
  - {name: timed, pool: default, type: large, pods: [two-days]}
expect:
  keep: {marked: NodeDoNotDisrupt, pinned: PodDoNotDisrupt, timed: PodDoNotDisrupt}
---
kind: PodTemplate
metadata: {name: always}
template:
  metadata:
    annotations: {karpenter.sh/do-not-disrupt: "true"}
---
kind: PodTemplate
metadata: {name: two-days}
template:
  metadata:
    annotations: {karpenter.sh/do-not-disrupt: 48h}
