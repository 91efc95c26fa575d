expect:
  refuse: [{pods: {web: 1}, reason: Unusable}]
---
kind: NodePool
metadata: {name: default}
status:
  conditions:
    - {type: Ready, status: "False", reason: ClassNotReady, message: "", lastTransitionTime: "2026-01-05T11:00:00Z"}
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
