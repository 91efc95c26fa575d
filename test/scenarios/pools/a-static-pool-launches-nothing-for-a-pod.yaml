flags: [--feature-gates=StaticCapacity=true]
expect:
  refuse: [{pods: {web: 1}, reason: Static}]
---
kind: NodePool
metadata: {name: fixed}
spec:
  replicas: 0
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
