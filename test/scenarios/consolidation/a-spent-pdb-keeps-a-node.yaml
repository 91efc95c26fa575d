nodes:
  - {name: roomy, pool: default, type: large, pods: [web]}
expect:
  keep: {roomy: Pdb}
---
kind: PodTemplate
metadata: {name: web}
---
kind: PodDisruptionBudget
metadata: {name: web}
spec:
  minAvailable: 1
  selector: {matchLabels: {app: web}}
