# Requests of 5Gi take 8Gi, and those that name no amount 4Gi. That is 28Gi in all, which only `big` has.
types:
  - name: slim
    cpu: 16
    price: 1
    devices:
      - allowMultipleAllocations: true
        capacity: {memory: {value: 24Gi, requestPolicy: &policy {default: 4Gi, validRange: {min: 4Gi, step: 4Gi}}}}
  - name: big
    cpu: 16
    price: 1.5
    devices:
      - allowMultipleAllocations: true
        capacity: {memory: {value: 28Gi, requestPolicy: *policy}}
expect:
  launch: [{types: [big], pods: {web: 2, any: 3}}]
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
        - {exactly: {deviceClassName: gpu, capacity: {requests: {memory: 5Gi}}}}
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: web}]
---
kind: ResourceClaimTemplate
metadata: {name: any}
spec:
  spec:
    devices:
      requests:
        - {exactly: {deviceClassName: gpu}}
---
kind: Deployment
metadata: {name: any}
spec:
  replicas: 3
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: any}]
