types:
  - {name: small, cpu: 16, price: 0.1}
  - {name: odd, cpu: 16, price: 1}
nodes: [{name: old, type: odd}]
expect:
  launch: [{types: [odd], pods: {web: 1}}]
  refuse:
    - {pods: {exact: 1}, reason: Devices, says: "fails on a device of pool default"}
---
kind: DeviceClass
metadata: {name: gpu}
---
kind: ResourceSlice
metadata: {name: old}
spec:
  nodeName: old
  pool: {name: old}
  devices:
    - {name: device-0, attributes: {uuid: {string: GPU-1}}}
---
kind: ResourceClaim
metadata: {name: running}
spec:
  devices:
    requests:
      - {exactly: {deviceClassName: gpu}}
status:
  allocation:
    devices: {results: [{request: gpu, driver: gpu.io, pool: old, device: device-0}]}
    nodeSelector: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [old]}]}]}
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
metadata: {name: exact}
spec:
  spec:
    devices:
      requests:
        - {exactly: {deviceClassName: gpu, selectors: [{cel: {expression: "device.attributes['gpu.io'].uuid == 'GPU-1'"}}]}}
---
kind: Deployment
metadata: {name: exact}
spec:
  replicas: 1
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: exact}]
