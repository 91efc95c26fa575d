nodes:
  - {name: old, pool: default}
expect:
  launch: [{pods: {web: 1}}]
  keep: {old: Nominated}
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
---
kind: Pod
metadata: {name: preemptor}
spec:
  containers: [{resources: {requests: {cpu: "4"}}}]
status:
  nominatedNodeName: old
  conditions: [{type: PodScheduled, status: "False", reason: Unschedulable}]
