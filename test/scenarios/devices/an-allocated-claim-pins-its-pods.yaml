types:
  - {name: one, cpu: 2, price: 1, devices: [{count: 1}]}
nodes: [{name: old, type: one}, {name: idle, type: one}]
expect:
  place: [{node: old, pods: {web: 2}}]
  refuse:
    - {pods: {web: 1}, reason: Devices, says: "ResourceClaim default/model is allocated where"}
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
status:
  allocation:
    devices: {results: [{request: gpu, driver: gpu.io, pool: old, device: device-0}]}
    nodeSelector: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [old]}]}]}
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimName: model}]
