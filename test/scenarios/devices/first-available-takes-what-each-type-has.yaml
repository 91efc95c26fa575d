# A slow node holds one pod, with two of its three GPUs. Two of them cost less than the fast node that holds both.
types:
  - {name: fast, cpu: 16, price: 2.5, devices: [{count: 2, attributes: {model: {string: h100}}}]}
  - {name: slow, cpu: 16, price: 1, devices: [{count: 3, attributes: {model: {string: t4}}}]}
expect:
  launch: [{types: [slow, fast], pods: {web: 1}}, {types: [slow, fast], pods: {web: 1}}]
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
        - firstAvailable:
            - {name: one, deviceClassName: gpu, selectors: [{cel: {expression: "device.attributes['gpu.io'].model == 'h100'"}}]}
            - {name: two, deviceClassName: gpu, count: 2, selectors: [{cel: {expression: "device.attributes['gpu.io'].model == 't4'"}}]}
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: web}]
