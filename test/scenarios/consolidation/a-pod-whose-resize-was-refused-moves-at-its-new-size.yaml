# It holds one CPU, which a small node has. Its successor asks for six.
nodes:
  - {name: roomy, pool: default, type: large}
expect:
  remove: [{launch: [{type: medium}]}]
---
kind: Pod
metadata:
  name: web
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, controller: true}]
spec:
  nodeName: roomy
  containers: [{resources: {requests: {cpu: "6"}}}]
status:
  phase: Running
  conditions: [{type: PodResizePending, status: "True", reason: Infeasible}]
  containerStatuses: [{name: main, resources: {requests: {cpu: "1"}}, allocatedResources: {cpu: "1"}}]
