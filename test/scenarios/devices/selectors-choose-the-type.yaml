types:
  - name: old
    cpu: 16
    price: 1
    devices:
      - {attributes: {cuda: {version: 7.5.0}}, capacity: {memory: {value: 80Gi}}}
  - name: slim
    cpu: 16
    price: 2
    devices:
      - {attributes: {cuda: {version: 9.0.0}}, capacity: {memory: {value: 24Gi}}}
  - name: big
    cpu: 16
    price: 3
    devices:
      - {attributes: {cuda: {version: 9.0.0}}, capacity: {memory: {value: 80Gi}}}
expect:
  launch: [{types: [big], pods: {web: 1}}]
---
kind: DeviceClass
metadata: {name: gpu}
spec: {selectors: [{cel: {expression: "device.attributes['gpu.io'].cuda.isGreaterThan(semver('8.0.0'))"}}]}
---
kind: ResourceClaimTemplate
metadata: {name: web}
spec:
  spec:
    devices:
      requests:
        - {exactly: {deviceClassName: gpu, selectors: [{cel: {expression: "device.capacity['gpu.io'].memory.isGreaterThan(quantity('40Gi'))"}}]}}
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: web}]
