nodes:
  - {name: idle, pool: default}
expect:
  remove: [{nodes: [idle]}]
---
kind: NodePool
metadata: {name: default}
spec:
  disruption:
    budgets:
      - {nodes: "0", schedule: 0 9 * * mon-fri, duration: 3h}
