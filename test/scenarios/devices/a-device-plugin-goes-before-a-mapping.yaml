types:
  - {name: small, cpu: 16, price: 0.1}
  - {name: one, cpu: 16, price: 1, devices: [{count: 1}]}
  - {name: four, cpu: 16, price: 3, devices: [{count: 4}]}
nodes:
  - {name: old, type: four, node: {status: {allocatable: {example.com/gpu: 1}}}}
expect:
  place: [{node: old, pods: {web: 1}}]
  launch: [{type: one, pods: {web: 1}}]
---
kind: DeviceClass
metadata: {name: gpu}
spec: {extendedResourceName: example.com/gpu}
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  template:
    spec:
      containers: [{resources: {limits: {example.com/gpu: 1}}}]
