expect:
  refuse: [{pods: {web: 1}, reason: NoInstanceTypes}]
---
kind: NodePool
metadata: {name: default}
spec:
  template:
    spec:
      requirements:
        - {key: kubernetes.io/arch, operator: In, values: [arm64]}
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
