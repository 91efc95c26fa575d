nodes:
  - {name: recent, pool: default, claim: {status: {lastPodEventTime: "2026-01-05T11:58:00Z"}}}
  - {name: quiet, pool: default, pods: [web]}
expect:
  keep: {recent: Settling, quiet: NoCheaperFit}
  why: {recent: {says: "2026-01-05T12:03:00Z"}}
---
kind: NodePool
metadata: {name: default}
spec:
  disruption: {consolidateAfter: 5m}
---
kind: PodTemplate
metadata: {name: web}
