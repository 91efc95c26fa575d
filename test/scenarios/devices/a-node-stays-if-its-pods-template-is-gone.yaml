types:
  - {name: small, cpu: 16, price: 0.1}
  - {name: one, cpu: 16, price: 1, devices: [{count: 1}]}
  - {name: four, cpu: 16, price: 3, devices: [{count: 4}]}
nodes: [{name: old, type: four, pool: default, pods: [web]}]
expect:
  keep: {old: PodStuck}
  why: {old: {says: ResourceClaimTemplate default/web does not exist}}
---
kind: DeviceClass
metadata: {name: gpu}
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 0
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: web}]
