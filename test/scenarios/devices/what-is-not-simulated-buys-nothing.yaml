flags: [--ignore-dra-requests=false]
types:
  - {name: odd, cpu: 16, price: 1}
nodes: [{name: old, type: odd}]
expect:
  refuse:
    - {pods: {web: 1}, reason: Devices, says: "have consumesCounters"}
    - {pods: {slice: 1}, reason: UnsimulatedDevice, says: "has capacity"}
    - {pods: {admin: 1}, reason: UnsimulatedDevice, says: "has adminAccess"}
---
kind: DeviceClass
metadata: {name: gpu}
---
kind: ResourceSlice
metadata: {name: old}
spec:
  nodeName: old
  pool: {name: old}
  devices:
    - {name: part, consumesCounters: [{counterSet: gpu, counters: {memory: {value: 10Gi}}}]}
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
---
kind: ResourceClaimTemplate
metadata: {name: slice}
spec:
  spec:
    devices:
      requests:
        - {exactly: {deviceClassName: gpu, capacity: {requests: {memory: 1Gi}}}}
---
kind: Deployment
metadata: {name: slice}
spec:
  replicas: 1
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: slice}]
---
kind: ResourceClaimTemplate
metadata: {name: admin}
spec:
  spec:
    devices:
      requests:
        - {exactly: {deviceClassName: gpu, adminAccess: true}}
---
kind: Deployment
metadata: {name: admin}
spec:
  replicas: 1
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: admin}]
