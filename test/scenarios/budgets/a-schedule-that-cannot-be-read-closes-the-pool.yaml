nodes:
  - {name: idle, pool: default}
expect:
  keep: {idle: BadSchedule}
---
kind: NodePool
metadata: {name: default}
spec:
  disruption:
    budgets:
      - {nodes: "5", schedule: 0 25 * * *, duration: 1h}
