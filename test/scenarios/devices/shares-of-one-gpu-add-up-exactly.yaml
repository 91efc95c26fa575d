# The claim asks for a GPU, so that its node is not initialised before the device plugin has started.
types:
  - {name: small, cpu: 16, price: 0.1}
  - {name: one, cpu: 16, price: 1, resources: {nvidia.com/gpu: "1"}}
expect:
  launch: [{types: [one], pods: {large: 1, tiny: 3}, resources: [cpu, nvidia.com/gpu, pods]}]
---
kind: Deployment
metadata: {name: large}
spec:
  replicas: 1
  template:
    metadata: {annotations: {gpu-fraction: "0.7"}}
    spec: {schedulerName: kai-scheduler}
---
kind: Deployment
metadata: {name: tiny}
spec:
  replicas: 3
  template:
    metadata: {annotations: {gpu-fraction: "0.1"}}
    spec: {schedulerName: kai-scheduler}
