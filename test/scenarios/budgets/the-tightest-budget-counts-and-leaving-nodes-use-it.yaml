nodes:
  - {name: going, pool: default, leaving: true}
  - {name: first, pool: default}
  - {name: second, pool: default}
  - {name: third, pool: default}
expect:
  remove: any
  removed: 2
---
kind: NodePool
metadata: {name: default}
spec:
  disruption:
    budgets:
      - {nodes: 100%}
      - {nodes: "3"}
