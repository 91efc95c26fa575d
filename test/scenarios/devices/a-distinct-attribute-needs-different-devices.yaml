types:
  - {name: near, cpu: 16, price: 1, devices: [{count: 2, attributes: {bus.io/numa: {int: 0}}}]}
  - name: far
    cpu: 16
    price: 2
    devices:
      - {count: 1, attributes: {bus.io/numa: {int: 0}}}
      - {count: 1, attributes: {bus.io/numa: {int: 1}}}
  - {name: silent, cpu: 16, price: 0.5, devices: [{count: 2}]}
expect:
  launch: [{types: [far]}]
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
        - {exactly: {deviceClassName: gpu, count: 2}}
      constraints: [{distinctAttribute: bus.io/numa}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: web}]
