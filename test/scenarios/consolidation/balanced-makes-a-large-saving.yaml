nodes:
  - {name: roomy, pool: default, type: large, pods: [web]}
expect:
  remove: [{nodes: [roomy], launch: [{type: small}]}]
---
kind: NodePool
metadata: {name: default}
spec:
  disruption: {consolidationPolicy: Balanced}
---
kind: PodTemplate
metadata: {name: web}
