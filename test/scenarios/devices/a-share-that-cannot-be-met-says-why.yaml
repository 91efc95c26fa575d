types:
  - {name: small, cpu: 16, price: 0.1}
  - {name: one, cpu: 16, price: 1, resources: {nvidia.com/gpu: "1"}}
expect:
  refuse:
    - {pods: {memory: 1}, reason: Devices, says: "is not known; use gpu-fraction"}
    - {pods: {wide: 1}, reason: Devices, says: "has the GPUs for its share"}
    - {pods: {wrong: 1}, reason: Invalid, says: "the annotation gpu-fraction"}
---
kind: Deployment
metadata: {name: memory}
spec:
  replicas: 1
  template:
    metadata: {annotations: {gpu-memory: "1000"}}
    spec: {schedulerName: kai-scheduler}
---
kind: Deployment
metadata: {name: wide}
spec:
  replicas: 1
  template:
    metadata: {annotations: {gpu-fraction: "0.2", gpu-fraction-num-devices: "2"}}
    spec: {schedulerName: kai-scheduler}
---
kind: Deployment
metadata: {name: wrong}
spec:
  replicas: 1
  template:
    metadata: {annotations: {gpu-fraction: "1.5"}}
    spec: {schedulerName: kai-scheduler}
