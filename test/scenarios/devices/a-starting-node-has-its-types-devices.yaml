flags: [--initialization-timeout=48h]
types:
  - {name: small, cpu: 16, price: 0.1}
  - {name: one, cpu: 16, price: 1, devices: [{count: 1}]}
  - {name: four, cpu: 16, price: 3, devices: [{count: 4}]}
nodes:
  - {name: starting, type: four, pool: default, initialized: false, published: false}
  - {name: driverless, type: four, published: false}
expect:
  place: [{node: starting, pods: {web: 4}}]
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
  replicas: 5
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: web}]
