nodes:
  - {name: roomy, pool: default, type: large, pods: [web]}
expect:
  remove: [{nodes: [roomy], reason: Underutilized, launch: [{types: [small, medium]}]}]
---
kind: PodTemplate
metadata: {name: web}
