types:
  - {name: small, cpu: 16, price: 0.1}
  - {name: one, cpu: 16, price: 1, devices: [{count: 1}]}
  - {name: four, cpu: 16, price: 3, devices: [{count: 4}]}
expect:
  launch: [{type: four, pods: {web: 1}}]
---
kind: DeviceClass
metadata: {name: gpu}
---
kind: ResourceClaimTemplate
metadata: {name: gpu}
spec:
  spec:
    devices:
      requests:
        - {exactly: {deviceClassName: gpu}}
---
kind: ResourceClaim
metadata: {name: web-gpu-x}
spec:
  devices:
    requests:
      - {exactly: {deviceClassName: gpu, count: 3}}
---
kind: Pod
metadata: {name: web}
spec:
  resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]
status:
  resourceClaimStatuses: [{name: gpu, resourceClaimName: web-gpu-x}]
