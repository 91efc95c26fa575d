nodes:
  - {name: fresh, pool: default, type: large, pods: [web], pause: {cause: Replacement, until: "2026-01-05T12:10:00Z"}}
expect:
  keep: {fresh: Paused}
---
kind: PodTemplate
metadata: {name: web}
