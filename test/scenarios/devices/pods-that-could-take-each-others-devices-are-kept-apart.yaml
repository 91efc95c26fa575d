# On one node, kube-scheduler could give the only h100 to a pod that would take any GPU.
types:
  - name: mixed
    cpu: 16
    price: 1
    devices:
      - {count: 1, attributes: {model: {string: h100}}}
      - {count: 1, attributes: {model: {string: t4}}}
expect:
  launch: [{pods: {picky: 1}}, {pods: {easy: 2}}]
---
kind: DeviceClass
metadata: {name: gpu}
---
kind: ResourceClaimTemplate
metadata: {name: picky}
spec:
  spec:
    devices:
      requests:
        - {exactly: {deviceClassName: gpu, selectors: [{cel: {expression: "device.attributes['gpu.io'].model == 'h100'"}}]}}
---
kind: Deployment
metadata: {name: picky}
spec:
  replicas: 1
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: picky}]
---
kind: ResourceClaimTemplate
metadata: {name: easy}
spec:
  spec:
    devices:
      requests:
        - {exactly: {deviceClassName: gpu}}
---
kind: Deployment
metadata: {name: easy}
spec:
  replicas: 2
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: easy}]
