nodes:
  - {name: movable, pool: open, type: medium, pods: [web]}
  - {name: roomy-1, pool: closed, type: large, pods: [web]}
  - {name: roomy-2, pool: closed, type: large, pods: [web]}
expect:
  remove: [{nodes: [movable], launch: [], place: [{pods: {web: 1}}]}]
---
kind: NodePool
metadata: {name: open}
---
kind: NodePool
metadata: {name: closed}
spec:
  disruption:
    budgets:
      - {nodes: "0"}
---
kind: PodTemplate
metadata: {name: web}
