types:
  - {name: small, cpu: 16, price: 0.1}
  - {name: one, cpu: 16, price: 1, devices: [{count: 1}]}
  - {name: four, cpu: 16, price: 3, devices: [{count: 4}]}
nodes: [{name: old, type: one, published: false, node: {spec: {unschedulable: true}}}]
expect:
  launch: [{types: [four]}]
---
kind: DeviceClass
metadata: {name: gpu}
---
kind: ResourceSlice
metadata: {name: old}
spec:
  nodeName: old
  pool: {name: old}
  devices:
    - {name: device-0}
    - {name: device-1}
---
kind: ResourceClaimTemplate
metadata: {name: web}
spec:
  spec:
    devices:
      requests:
        - {exactly: {deviceClassName: gpu, count: 2}}
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: web}]
