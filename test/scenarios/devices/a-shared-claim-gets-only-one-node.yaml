types:
  - {name: one, cpu: 2, price: 1, devices: [{count: 1}]}
expect:
  launch: [{pods: {web: 2}}]
  refuse:
    - {pods: {web: 1}, reason: Devices, says: "shares ResourceClaim default/model"}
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
