# Reported in kubernetes-sigs/karpenter#2361.
nodes:
  - {name: a, pool: default, drifted: true, pods: [guarded]}
  - {name: b, pool: default, drifted: true, pods: [web]}
expect:
  remove: [{nodes: [b], reason: Drifted}]
  keep: {a: SeveralPdbs}
  why: {a: {says: "default/first, default/second"}}
---
kind: PodTemplate
metadata: {name: guarded}
---
kind: PodTemplate
metadata: {name: web}
---
kind: PodDisruptionBudget
metadata: {name: first}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: guarded}}
---
kind: PodDisruptionBudget
metadata: {name: second}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: guarded}}
