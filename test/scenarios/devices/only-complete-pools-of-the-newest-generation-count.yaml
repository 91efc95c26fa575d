types:
  - {name: small, cpu: 16, price: 0.1}
  - {name: one, cpu: 16, price: 1, devices: [{count: 1}]}
  - {name: four, cpu: 16, price: 3, devices: [{count: 4}]}
nodes: [{name: partial, type: four, published: false}, {name: renewed, type: four}]
expect:
  place: [{node: renewed, pods: {web: 1}}]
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
  replicas: 2
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: web}]
---
kind: ResourceSlice
metadata: {name: half}
spec:
  nodeName: partial
  pool: {name: partial, resourceSliceCount: 2}
  devices:
    - {name: device-0}
---
kind: ResourceSlice
metadata: {name: newer}
spec:
  nodeName: renewed
  pool: {name: renewed, generation: 2}
  devices:
    - {name: device-0}
