flags: [--ignore-dra-requests]
types:
  - {name: small, cpu: 16, price: 0.1}
  - {name: one, cpu: 16, price: 1, devices: [{count: 1}]}
expect:
  refuse:
    - {pods: {web: 1}, reason: TooLarge, says: "example.com/gpu"}
---
kind: DeviceClass
metadata: {name: gpu}
spec: {extendedResourceName: example.com/gpu}
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    spec:
      containers: [{resources: {limits: {example.com/gpu: 1}}}]
