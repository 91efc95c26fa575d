types:
  - {name: small, cpu: 16, price: 0.1}
  - {name: one, cpu: 16, price: 1, resources: {nvidia.com/gpu: "1"}}
expect:
  launch: [{types: [one], pods: {large: 1, tiny: 3}}]
---
kind: Deployment
metadata: {name: large}
spec:
  replicas: 1
  template:
    metadata: {annotations: {gpu-fraction: "0.7"}}
---
kind: Deployment
metadata: {name: tiny}
spec:
  replicas: 3
  template:
    metadata: {annotations: {gpu-fraction: "0.1"}}
