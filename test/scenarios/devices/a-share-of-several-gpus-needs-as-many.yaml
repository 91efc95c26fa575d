types:
  - {name: one, cpu: 16, price: 1, resources: {nvidia.com/gpu: "1"}}
  - {name: two, cpu: 16, price: 3, resources: {nvidia.com/gpu: "2"}}
expect:
  launch: [{types: [two]}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    metadata: {annotations: {gpu-fraction: "0.2", gpu-fraction-num-devices: "2"}}
    spec: {schedulerName: kai-scheduler}
