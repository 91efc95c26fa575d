nodes:
  - {name: first, pool: default, pods: [web]}
  - {name: second, pool: default, pods: [web]}
  - {name: third, pool: default, pods: [web]}
  - {name: fourth, pool: default, pods: [web]}
  - {name: fifth, pool: default, pods: [web]}
expect:
  remove: [{nodeCount: 5, launch: [{types: [large], pods: {web: 5}}]}]
---
kind: NodePool
metadata: {name: default}
spec:
  disruption:
    budgets:
      - {nodes: 100%}
---
kind: PodTemplate
metadata: {name: web}
template:
  spec:
    containers: [{resources: {requests: {cpu: "3"}}}]
