nodes:
  - {name: failed, pool: default, type: large, pods: [web], pause: {cause: FailedMove, until: "2026-01-05T12:10:00Z"}}
expect:
  keep: {failed: Paused}
---
kind: PodTemplate
metadata: {name: web}
