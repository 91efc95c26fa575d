# Each NUMA node has one pair, and a GPU left over.
types:
  - name: six
    cpu: 16
    price: 1
    devices:
      - {count: 3, attributes: {bus.io/numa: {int: 0}}}
      - {count: 3, attributes: {bus.io/numa: {int: 1}}}
expect:
  launch: [{pods: {web: 2}}, {pods: {web: 1}}]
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
        - {exactly: {deviceClassName: gpu, count: 2}}
      constraints: [{matchAttribute: bus.io/numa}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: web}]
