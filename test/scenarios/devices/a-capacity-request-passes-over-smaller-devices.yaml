types:
  - {name: slim, cpu: 16, price: 1, devices: [{capacity: {memory: {value: 16Gi}}}]}
  - {name: big, cpu: 16, price: 2, devices: [{capacity: {memory: {value: 80Gi}}}]}
expect:
  launch: [{types: [big], pods: {web: 1}}, {types: [big], pods: {web: 1}}]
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
        - {exactly: {deviceClassName: gpu, capacity: {requests: {memory: 20Gi}}}}
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: web}]
