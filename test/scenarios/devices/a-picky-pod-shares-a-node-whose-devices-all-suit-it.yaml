types:
  - {name: slow, cpu: 16, price: 1, devices: [{count: 2, attributes: {model: {string: t4}}}]}
  - {name: fast, cpu: 16, price: 3, devices: [{count: 2, attributes: {model: {string: h100}}}]}
expect:
  launch: [{types: [fast], pods: {picky: 1, easy: 1}}]
---
kind: DeviceClass
metadata: {name: gpu}
---
kind: ResourceClaimTemplate
metadata: {name: picky}
spec:
  spec:
    devices:
      requests:
        - {exactly: {deviceClassName: gpu, selectors: [{cel: {expression: "device.attributes['gpu.io'].model == 'h100'"}}]}}
---
kind: Deployment
metadata: {name: picky}
spec:
  replicas: 1
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: picky}]
---
kind: ResourceClaimTemplate
metadata: {name: easy}
spec:
  spec:
    devices:
      requests:
        - {exactly: {deviceClassName: gpu}}
---
kind: Deployment
metadata: {name: easy}
spec:
  replicas: 1
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: easy}]
