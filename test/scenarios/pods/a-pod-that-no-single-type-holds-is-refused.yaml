types:
  - {name: compute, cpu: 16, memory: 8Gi, price: 2}
  - {name: memory, cpu: 4, memory: 64Gi, price: 2}
expect:
  refuse: [{pods: {web: 1}, reason: NoSingleType}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    spec:
      containers: [{resources: {requests: {cpu: "8", memory: 32Gi}}}]
