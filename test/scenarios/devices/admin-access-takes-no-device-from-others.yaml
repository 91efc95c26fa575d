types:
  - {name: small, cpu: 16, price: 0.1}
  - {name: one, cpu: 16, price: 1, devices: [{count: 1}]}
expect:
  launch: [{types: [one], drivers: [gpu.io], pods: {web: 1, monitor: 2}}]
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
  replicas: 1
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: web}]
---
kind: ResourceClaimTemplate
metadata: {name: monitor}
spec:
  spec:
    devices:
      requests:
        - {exactly: {deviceClassName: gpu, adminAccess: true, allocationMode: All}}
---
kind: Deployment
metadata: {name: monitor}
spec:
  replicas: 2
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: monitor}]
