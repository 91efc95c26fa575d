nodes:
  - name: odd
    pool: default
    type: large
    zone: d
    pods: [web]
    claim: {metadata: {creationTimestamp: "2026-01-05T11:30:00Z"}}
expect:
  keep: {odd: UnknownPrice}
---
kind: PodTemplate
metadata: {name: web}
