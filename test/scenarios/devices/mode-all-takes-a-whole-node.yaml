types:
  - {name: small, cpu: 16, price: 0.1}
  - {name: four, cpu: 16, price: 3, devices: [{count: 4}]}
expect:
  launch: [{type: four, pods: {whole: 1}}, {type: four, pods: {single: 1}}]
---
kind: DeviceClass
metadata: {name: gpu}
---
kind: ResourceClaimTemplate
metadata: {name: whole}
spec:
  spec:
    devices:
      requests:
        - {exactly: {deviceClassName: gpu, allocationMode: All}}
---
kind: Deployment
metadata: {name: whole}
spec:
  replicas: 1
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: whole}]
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
  replicas: 1
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: single}]
