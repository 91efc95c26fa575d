# The node has no device plugin, so its capacity shows none of its two GPUs.
types:
  - {name: two, cpu: 16, price: 1, devices: [{count: 2}], resources: {nvidia.com/gpu: "2"}}
nodes:
  - name: old
    type: two
    pool: default
    pods: [web, web]
    node: {status: {capacity: {nvidia.com/gpu: 0}, allocatable: {nvidia.com/gpu: 0}}}
    claim: {metadata: {annotations: {karpenter.sh/requested-dra-drivers: gpu.io}}}
expect:
  launch: [{pods: {web: 2}}]
  refuse: [{pods: {web: 1}, reason: Limit}]
---
kind: NodePool
metadata: {name: default}
spec:
  limits: {nvidia.com/gpu: 4}
---
kind: DeviceClass
metadata: {name: gpu}
---
kind: ResourceClaimTemplate
metadata: {name: web}
spec:
  spec:
    devices:
      requests:
        - {exactly: {deviceClassName: gpu}}
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: web}]
