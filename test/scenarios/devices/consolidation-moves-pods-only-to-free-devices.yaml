types:
  - {name: small, cpu: 16, price: 0.1}
  - {name: one, cpu: 16, price: 1, devices: [{count: 1}]}
  - {name: four, cpu: 16, price: 3, devices: [{count: 4}]}
nodes:
  - {name: roomy, type: four, pods: [web, web, web]}
  - {name: plain}
  - {name: old, type: four, pool: default, pods: [web, web]}
expect:
  remove: [{nodes: [old], place: [{node: roomy, pods: {web: 1}}], launch: [{types: [one], drivers: [gpu.io]}]}]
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
  replicas: 0
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: web}]
---
kind: ResourceClaim
metadata: {name: first}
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
kind: ResourceClaim
metadata: {name: second}
spec:
  devices:
    requests:
      - {exactly: {deviceClassName: gpu}}
status:
  reservedFor: [{resource: pods, name: old-1, uid: Pod default/old-1}]
  allocation:
    devices: {results: [{request: gpu, driver: gpu.io, pool: old, device: device-1}]}
    nodeSelector: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [old]}]}]}
