nodes:
  - {name: old}
expect:
  launch: [{pods: {web: 1}}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
---
kind: Pod
metadata: {name: shrinking}
spec:
  nodeName: old
status:
  phase: Running
  containerStatuses:
    - {name: main, resources: {requests: {cpu: "4"}}, allocatedResources: {cpu: "4"}}
