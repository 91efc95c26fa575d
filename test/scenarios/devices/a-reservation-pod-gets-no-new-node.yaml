types:
  - {name: one, cpu: 16, price: 1, resources: {nvidia.com/gpu: "1"}}
nodes: [{name: old, type: one, pool: default, leaving: true, pods: [running, reservation]}]
expect:
  launch: [{pods: {running: 1}}]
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
