# Half of 10 replicas is 5, and 3 CPUs allow 3.
flags: [--feature-gates=CapacityBuffer=true]
expect:
  launch: [{pods: {web: 13}}]
---
kind: CapacityBuffer
metadata: {name: headroom}
spec:
  scalableRef: {apiGroup: apps, kind: Deployment, name: web}
  percentage: 50
  limits: {cpu: "3"}
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 10
