types:
  - {name: one, cpu: 16, price: 1, devices: [{count: 1}]}
expect:
  refuse: [{pods: {web: 1}, reason: UnsimulatedDevice, says: "has allocationMode Some"}]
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
        - {exactly: {deviceClassName: gpu, allocationMode: Some}}
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: web}]
