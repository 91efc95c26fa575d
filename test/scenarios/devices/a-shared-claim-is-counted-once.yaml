types:
  - {name: small, cpu: 16, price: 0.1}
  - {name: one, cpu: 16, price: 1, devices: [{count: 1}]}
  - {name: four, cpu: 16, price: 3, devices: [{count: 4}]}
expect:
  launch: [{type: one, pods: {web: 3}}]
---
kind: DeviceClass
metadata: {name: gpu}
---
kind: ResourceClaim
metadata: {name: model}
spec:
  devices:
    requests:
      - {exactly: {deviceClassName: gpu}}
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimName: model}]
