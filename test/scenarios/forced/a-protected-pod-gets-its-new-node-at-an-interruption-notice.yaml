nodes:
  - name: noticed
    pool: default
    pods: [pinned]
    leaving: true
    claim: {metadata: {deletionTimestamp: "2026-01-05T11:59:59Z", annotations: {joiner.sh/interrupted: "2026-01-05T11:59:59Z"}}}
  - {name: deleted, pool: default, pods: [pinned], leaving: true}
expect:
  launch: [{pods: {pinned: 1}}]
---
kind: PodTemplate
metadata: {name: pinned}
template:
  metadata:
    annotations: {karpenter.sh/do-not-disrupt: "true"}
