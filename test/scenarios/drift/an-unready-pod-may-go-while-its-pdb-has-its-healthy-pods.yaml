# Reported in aws/karpenter-provider-aws#3875.
nodes:
  - {name: a, pool: default, drifted: true}
  - {name: b, pool: default, drifted: true}
expect:
  remove: [{nodes: [a], reason: Drifted}]
  keep: {b: Pdb}
---
kind: Pod
metadata:
  name: web
spec:
  nodeName: a
status: {phase: Running, conditions: [{type: Ready, status: "False"}]}
---
kind: Pod
metadata:
  name: db
spec:
  nodeName: b
status: {phase: Running, conditions: [{type: Ready, status: "False"}]}
---
kind: PodDisruptionBudget
metadata: {name: web}
spec:
  minAvailable: 1
  selector: {matchLabels: {app: web}}
status: {disruptionsAllowed: 0, currentHealthy: 1, desiredHealthy: 1, expectedPods: 2}
---
kind: PodDisruptionBudget
metadata: {name: db}
spec:
  minAvailable: 1
  selector: {matchLabels: {app: db}}
status: {disruptionsAllowed: 0, currentHealthy: 0, desiredHealthy: 1, expectedPods: 2}
