# The node has more GPUs than the quota allows, which says nothing about nodes that have none.
types:
  - {name: plain, cpu: 4, price: 1.0}
  - {name: gpu, cpu: 4, price: 0.5, resources: {nvidia.com/gpu: "2"}}
nodes:
  - {name: old, type: gpu, pods: [web, web, web, web]}
expect:
  launch: [{types: [plain], pods: {web: 2}}]
---
apiVersion: autoscaling.x-k8s.io/v1beta1
kind: CapacityQuota
metadata: {name: gpus}
spec: {limits: {resources: {nvidia.com/gpu: 1}}}
---
kind: Deployment
metadata: {name: web}
spec: {replicas: 2}
