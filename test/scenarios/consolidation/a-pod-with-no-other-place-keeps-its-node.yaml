nodes:
  - {name: roomy, pool: default, type: large, pods: [web], node: {metadata: {labels: {rack: one}}}}
expect:
  keep: {roomy: PodStuck}
---
kind: PodTemplate
metadata: {name: web}
template:
  spec:
    nodeSelector: {rack: one}
