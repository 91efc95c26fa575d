expect:
  launch: [{pods: {web: 1}}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
---
kind: Pod
metadata: {name: queued}
spec:
  schedulingGates: [{name: example.com/queue}]
