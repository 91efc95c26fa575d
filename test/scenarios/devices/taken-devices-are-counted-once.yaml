# The running pod has one GPU, and a claim whose pod is gone still has another.
types:
  - {name: small, cpu: 16, price: 0.1}
  - {name: one, cpu: 16, price: 1, devices: [{count: 1}]}
  - {name: four, cpu: 16, price: 3, devices: [{count: 4}]}
nodes: [{name: old, type: four, pods: [web]}]
expect:
  place: [{node: old, pods: {web: 2}}]
  launch: [{type: one, pods: {web: 1}}]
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
---
kind: ResourceClaim
metadata: {name: running}
spec:
  devices:
    requests:
      - {exactly: {deviceClassName: gpu}}
status:
  reservedFor: [{resource: pods, name: old-0, uid: Pod default/old-0}]
  allocation:
    devices: {results: [{request: gpu, driver: gpu.io, pool: old, device: device-0}]}
    nodeSelector: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [old]}]}]}
---
kind: ResourceClaim
metadata: {name: lingering}
spec:
  devices:
    requests:
      - {exactly: {deviceClassName: gpu}}
status:
  allocation:
    devices: {results: [{request: gpu, driver: gpu.io, pool: old, device: device-3}]}
    nodeSelector: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [old]}]}]}
