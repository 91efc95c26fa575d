nodes:
  - {name: old}
expect:
  place: [{node: old, pods: {web: 3}}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
---
kind: Pod
metadata: {name: growing}
spec:
  nodeName: old
  containers: [{resources: {requests: {cpu: "64"}}}]
status:
  phase: Running
  conditions: [{type: PodResizePending, status: "True", reason: Infeasible}]
  containerStatuses:
    - {name: main, resources: {requests: {cpu: "1"}}, allocatedResources: {cpu: "1"}}
