nodes:
  - {name: a, pool: default, drifted: true}
expect:
  remove: [{nodes: [a], reason: Drifted}]
---
kind: Pod
metadata:
  name: web
spec:
  nodeName: a
status: {phase: Pending}
---
kind: PodDisruptionBudget
metadata: {name: first}
spec:
  minAvailable: 1
  selector: {matchLabels: {app: web}}
status: {disruptionsAllowed: 0, currentHealthy: 0, desiredHealthy: 1, expectedPods: 2}
---
kind: PodDisruptionBudget
metadata: {name: second}
spec:
  minAvailable: 1
  selector: {matchLabels: {app: web}}
status: {disruptionsAllowed: 0, currentHealthy: 0, desiredHealthy: 1, expectedPods: 2}
