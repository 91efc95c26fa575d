types:
  - {name: two, cpu: 16, price: 1, resources: {nvidia.com/gpu: "2"}}
nodes: [{name: old, type: two, pods: [running, reservation]}]
expect:
  place: [{node: old, pods: {web: 3}}]
  launch: [{pods: {web: 1}}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 4
  template:
    metadata: {annotations: {gpu-fraction: "0.5"}}
    spec: {schedulerName: kai-scheduler}
---
kind: PodTemplate
metadata: {name: running}
template:
  metadata: {labels: {runai-gpu-group: first}, annotations: {gpu-fraction: "0.5"}}
  spec: {schedulerName: kai-scheduler}
---
kind: PodTemplate
metadata: {name: reservation, namespace: kai-resource-reservation}
template:
  metadata: {labels: {runai-gpu-group: first}}
  spec:
    containers: [{resources: {limits: {nvidia.com/gpu: 1}}}]
