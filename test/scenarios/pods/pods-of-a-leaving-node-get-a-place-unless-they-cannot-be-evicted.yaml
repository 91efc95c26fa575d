nodes:
  - {name: old, pool: default, leaving: true, pods: [web, web, pinned, logs]}
expect:
  launch: [{pods: {web: 2}}]
---
kind: PodTemplate
metadata: {name: web}
---
kind: PodTemplate
metadata: {name: pinned}
template:
  metadata:
    annotations: {karpenter.sh/do-not-disrupt: "true"}
---
kind: DaemonSet
metadata: {name: logs}
