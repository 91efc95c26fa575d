nodes:
  - {name: idle, pool: default}
expect:
  keep: {idle: ConsolidationOff}
---
kind: NodePool
metadata: {name: default}
spec:
  disruption: {consolidateAfter: Never}
