types:
  - {name: small, cpu: 16, price: 0.1}
  - {name: one, cpu: 16, price: 1, devices: [{count: 1}]}
  - {name: four, cpu: 16, price: 3, devices: [{count: 4}]}
expect:
  launch: [{types: [four], pods: {pair: 1, single: 2}}]
---
kind: DeviceClass
metadata: {name: gpu}
---
kind: ResourceClaimTemplate
metadata: {name: pair}
spec:
  spec:
    devices:
      requests:
        - {exactly: {deviceClassName: gpu, count: 2}}
---
kind: Deployment
metadata: {name: pair}
spec:
  replicas: 1
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: pair}]
---
kind: ResourceClaimTemplate
metadata: {name: single}
spec:
  spec:
    devices:
      requests:
        - {exactly: {deviceClassName: gpu}}
---
kind: Deployment
metadata: {name: single}
spec:
  replicas: 2
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: single}]
