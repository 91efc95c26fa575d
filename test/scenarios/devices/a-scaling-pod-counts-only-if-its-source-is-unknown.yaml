types:
  - {name: one, cpu: 16, price: 1, resources: {nvidia.com/gpu: "1"}}
expect:
  launch: [{pods: {web: 1}}, {pods: {orphan: 1}}]
---
kind: Pod
metadata: {name: web, annotations: {gpu-fraction: "0.5"}}
spec: {schedulerName: kai-scheduler}
---
kind: Pod
metadata:
  name: twin
  namespace: kai-scale-adjust
  labels: {shared-gpu-pod-namespace: default, shared-gpu-pod-name: web}
spec:
  containers: [{resources: {limits: {nvidia.com/gpu: 1}}}]
---
kind: Pod
metadata:
  name: orphan
  namespace: kai-scale-adjust
  labels: {shared-gpu-pod-namespace: default, shared-gpu-pod-name: elsewhere}
spec:
  containers: [{resources: {limits: {nvidia.com/gpu: 1}}}]
