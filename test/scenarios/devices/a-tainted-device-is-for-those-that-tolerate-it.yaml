types:
  - {name: odd, cpu: 16, price: 1}
nodes: [{name: old, type: odd}]
expect:
  place: [{node: old, pods: {brave: 1}}]
  launch: [{pods: {web: 1}}]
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
    - {name: device-0, taints: [{key: hot, effect: NoSchedule}]}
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
metadata: {name: brave}
spec:
  spec:
    devices:
      requests:
        - {exactly: {deviceClassName: gpu, tolerations: [{key: hot, operator: Exists}]}}
---
kind: Deployment
metadata: {name: brave}
spec:
  replicas: 1
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: brave}]
