types:
  - {name: small, cpu: 16, price: 0.1}
  - {name: one, cpu: 16, price: 1, devices: [{count: 1}]}
  - {name: four, cpu: 16, price: 3, devices: [{count: 4}]}
nodes: [{name: old, type: one, node: {spec: {unschedulable: true}}}]
expect:
  refuse:
    - {pods: {web: 1}, reason: Devices, says: "joiner.sh/devices"}
---
kind: NodePool
metadata:
  name: default
  annotations: {joiner.sh/devices: "{version: 2, devices: []}"}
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
