nodes:
  - {name: roomy, pool: default, type: large}
expect:
  remove: [{nodes: [roomy]}]
---
kind: Pod
metadata:
  name: web
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, controller: true}]
spec:
  nodeName: roomy
status: {phase: Running, conditions: [{type: Ready, status: "False"}]}
---
kind: PodDisruptionBudget
metadata: {name: web}
spec:
  minAvailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: {matchLabels: {app: web}}
