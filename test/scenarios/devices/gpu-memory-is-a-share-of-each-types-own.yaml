types:
  - {name: unknown, cpu: 16, price: 0.5, resources: {nvidia.com/gpu: "1"}}
  - name: slim
    cpu: 16
    price: 1
    devices:
      - {driver: gpu.nvidia.com, count: 1, capacity: {memory: {value: 16Gi}}}
    resources: {nvidia.com/gpu: "1"}
  - name: big
    cpu: 16
    price: 2.5
    devices:
      - {driver: gpu.nvidia.com, count: 1, capacity: {memory: {value: 80Gi}}}
    resources: {nvidia.com/gpu: "1"}
expect:
  launch: [{types: [big], pods: {web: 8}}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 8
  template:
    metadata: {annotations: {gpu-memory: "10240"}}
    spec: {schedulerName: kai-scheduler}
