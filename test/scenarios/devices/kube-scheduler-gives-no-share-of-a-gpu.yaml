# Only KAI Scheduler reads these annotations.
types:
  - {name: small, cpu: 16, price: 0.1}
  - {name: one, cpu: 16, price: 1, resources: {nvidia.com/gpu: "1"}}
expect:
  launch: [{type: small, pods: {half: 1, other: 1}}]
---
kind: Deployment
metadata: {name: half}
spec:
  replicas: 1
  template:
    metadata: {annotations: {gpu-fraction: "0.5"}}
---
kind: Deployment
metadata: {name: other}
spec:
  replicas: 1
  template:
    metadata: {annotations: {gpu-memory: 8Gi}}
