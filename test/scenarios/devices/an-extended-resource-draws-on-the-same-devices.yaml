types:
  - {name: small, cpu: 16, price: 0.1}
  - {name: one, cpu: 16, price: 1, devices: [{count: 1}]}
  - {name: four, cpu: 16, price: 3, devices: [{count: 4}]}
expect:
  launch: [{type: four, pods: {named: 1, implicit: 1, web: 1}, drivers: [gpu.io], resources: [cpu, pods]}]
---
kind: DeviceClass
metadata: {name: gpu}
spec: {extendedResourceName: example.com/gpu}
---
kind: Deployment
metadata: {name: named}
spec:
  replicas: 1
  template:
    spec:
      containers: [{resources: {limits: {example.com/gpu: 2}}}]
---
kind: Deployment
metadata: {name: implicit}
spec:
  replicas: 1
  template:
    spec:
      containers: [{resources: {limits: {deviceclass.resource.kubernetes.io/gpu: 1}}}]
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
