types:
  - {name: small, cpu: 4, price: 1.0}
  - {name: one, cpu: 4, price: 2.0, devices: [{count: 1}]}
nodes:
  - {name: old, type: one}
expect:
  launch: [{type: one}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]
---
kind: DeviceClass
metadata: {name: gpu}
---
kind: ResourceClaimTemplate
metadata: {name: gpu}
spec: {spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu}}]}}}
---
kind: DeviceTaintRule
metadata: {name: repair}
spec:
  deviceSelector: {pool: old}
  taint: {key: repair, effect: NoSchedule}
