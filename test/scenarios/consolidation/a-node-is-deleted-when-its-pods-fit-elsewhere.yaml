nodes:
  - {name: spare, pool: default, pods: [web]}
  - {name: unmanaged, pods: [web]}
expect:
  remove: [{nodes: [spare], reason: Underutilized, launch: [], place: [{node: unmanaged}]}]
---
kind: PodTemplate
metadata: {name: web}
