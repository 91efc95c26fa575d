nodes:
  - {name: pinned, pool: default, type: large, pods: [pinned]}
  - name: marked
    pool: default
    node: {metadata: {annotations: {cluster-autoscaler.kubernetes.io/scale-down-disabled: "true"}}}
expect:
  keep: {pinned: PodDoNotDisrupt, marked: NodeDoNotDisrupt}
  why: {pinned: {says: safe-to-evict}, marked: {says: scale-down-disabled}}
---
kind: PodTemplate
metadata: {name: pinned}
template:
  metadata:
    annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}
