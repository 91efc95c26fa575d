types:
  - {name: small, cpu: 4, price: 1.0}
  - {name: one, cpu: 4, price: 2.0, devices: [{count: 1}]}
expect:
  launch: [{type: one, pods: {tolerant: 1}}]
  refuse: [{pods: {web: 1}, reason: Devices}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]
---
kind: Deployment
metadata: {name: tolerant}
spec:
  replicas: 1
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: tolerant}]
---
kind: DeviceClass
metadata: {name: gpu}
---
kind: ResourceClaimTemplate
metadata: {name: gpu}
spec: {spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu}}]}}}
---
kind: ResourceClaimTemplate
metadata: {name: tolerant}
spec: {spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu, tolerations: [{key: repair, operator: Exists}]}}]}}}
---
kind: DeviceTaintRule
metadata: {name: repair}
spec:
  deviceSelector: {driver: gpu.io}
  taint: {key: repair, effect: NoSchedule}
