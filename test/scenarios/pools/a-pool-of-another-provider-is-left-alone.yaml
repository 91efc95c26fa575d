expect:
  launch: [{pool: ours}]
---
kind: NodePool
metadata: {name: theirs}
spec:
  weight: 10
  template:
    spec:
      nodeClassRef: {group: eks.amazonaws.com, kind: NodeClass, name: default}
---
kind: NodePool
metadata: {name: ours}
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
