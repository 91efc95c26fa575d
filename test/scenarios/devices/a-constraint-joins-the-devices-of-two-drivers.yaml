# The first GPU of `joined` has no NIC beside it, so the search must go back.
types:
  - name: split
    cpu: 16
    price: 1
    devices:
      - {count: 1, attributes: {bus.io/numa: {int: 0}}}
      - {driver: nic.io, count: 1, attributes: {bus.io/numa: {int: 1}}}
  - name: joined
    cpu: 16
    price: 2
    devices:
      - {count: 1, attributes: {bus.io/numa: {int: 0}}}
      - {count: 1, attributes: {bus.io/numa: {int: 1}}}
      - {driver: nic.io, count: 1, attributes: {bus.io/numa: {int: 1}}}
expect:
  launch: [{types: [joined], drivers: [gpu.io, nic.io]}]
---
kind: DeviceClass
metadata: {name: gpu}
---
kind: DeviceClass
metadata: {name: nic}
spec: {selectors: [{cel: {expression: "device.driver == 'nic.io'"}}]}
---
kind: ResourceClaimTemplate
metadata: {name: web}
spec:
  spec:
    devices:
      requests:
        - {exactly: {deviceClassName: gpu}}
        - {name: nic, exactly: {deviceClassName: nic}}
      constraints: [{matchAttribute: bus.io/numa}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: web}]
