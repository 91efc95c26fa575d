types:
  - {name: small, cpu: 16, price: 0.1}
  - {name: one, cpu: 16, price: 1, devices: [{count: 1}]}
  - {name: four, cpu: 16, price: 3, devices: [{count: 4}]}
nodes: [{name: old, type: four, pool: default, pods: [web]}, {name: idle, type: four}]
expect:
  keep: {old: PodStuck}
  why: {old: {says: ResourceClaim default/model is allocated}}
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
  reservedFor: [{resource: pods, name: old-0, uid: Pod default/old-0}]
  allocation:
    devices: {results: [{request: gpu, driver: gpu.io, pool: old, device: device-0}]}
    nodeSelector: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [old]}]}]}
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 0
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimName: model}]
