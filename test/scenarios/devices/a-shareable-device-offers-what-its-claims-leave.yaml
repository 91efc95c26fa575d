# Requests of 5Gi take 6Gi. The node has 14Gi left, and a sibling would have all 24Gi.
types:
  - {name: odd, cpu: 16, price: 1}
nodes: [{name: old, type: odd}]
expect:
  place: [{node: old, pods: {web: 2}}]
  launch: [{pods: {web: 4}}]
  refuse: [{pods: {huge: 1}, reason: Devices}]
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
    - name: gpu
      allowMultipleAllocations: true
      capacity: {memory: {value: 24Gi, requestPolicy: {default: 6Gi, validValues: [6Gi, 10Gi]}}}
---
kind: ResourceClaim
metadata: {name: first}
status:
  allocation:
    devices:
      results: [{request: gpu, driver: gpu.io, pool: old, device: gpu, shareID: a, consumedCapacity: {memory: 10Gi}}]
---
kind: ResourceClaimTemplate
metadata: {name: web}
spec:
  spec:
    devices:
      requests:
        - {exactly: {deviceClassName: gpu, capacity: {requests: {memory: 5Gi}}}}
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 6
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: web}]
---
kind: ResourceClaimTemplate
metadata: {name: huge}
spec:
  spec:
    devices:
      requests:
        - {exactly: {deviceClassName: gpu, capacity: {requests: {memory: 11Gi}}}}
---
kind: Deployment
metadata: {name: huge}
spec:
  replicas: 1
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: huge}]
