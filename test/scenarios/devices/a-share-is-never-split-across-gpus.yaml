# The three add up to 1.8 GPUs, yet need three.
types:
  - {name: small, cpu: 16, price: 0.1}
  - {name: two, cpu: 16, price: 1, resources: {nvidia.com/gpu: "2"}}
expect:
  launch: [{pods: {web: 2}}, {pods: {web: 1}}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  template:
    metadata: {annotations: {gpu-fraction: "0.6"}}
    spec: {schedulerName: kai-scheduler}
