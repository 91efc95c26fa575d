nodes:
  - {name: old, pool: default, leaving: true, pods: [web]}
expect:
  launch: [{pods: {web: 1}}]
---
kind: NodePool
metadata: {name: default}
spec:
  limits: {nodes: "1"}
---
kind: PodTemplate
metadata: {name: web}
