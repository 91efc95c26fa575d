types:
  - {name: small, cpu: 16, price: 0.1}
  - {name: two, cpu: 16, price: 1, resources: {nvidia.com/gpu: "2"}}
  - {name: four, cpu: 16, price: 1.9, resources: {nvidia.com/gpu: "4"}}
expect:
  launch: [{types: [four], pods: {whole: 1, half: 3, quarter: 2}}]
---
kind: Deployment
metadata: {name: whole}
spec:
  replicas: 1
  template:
    spec:
      containers: [{resources: {limits: {nvidia.com/gpu: 2}}}]
---
kind: Deployment
metadata: {name: half}
spec:
  replicas: 3
  template:
    metadata: {annotations: {gpu-fraction: "0.5"}}
    spec: {schedulerName: kai-scheduler}
---
kind: Deployment
metadata: {name: quarter}
spec:
  replicas: 2
  template:
    metadata: {annotations: {gpu-fraction: "0.25"}}
    spec: {schedulerName: kai-scheduler}
