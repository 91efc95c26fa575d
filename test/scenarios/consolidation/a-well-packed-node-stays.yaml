nodes:
  - {name: full, pool: default, pods: [web, web, web, web]}
expect:
  keep: {full: NoCheaperFit}
---
kind: PodTemplate
metadata: {name: web}
