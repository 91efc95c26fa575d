# Half of the node's GPU is taken, so the whole is not to be had there. Nor may a half and a whole share a new node.
types:
  - {name: odd, cpu: 16, price: 1}
nodes: [{name: old, type: odd}]
expect:
  place: [{node: old, pods: {half: 1}}]
  launch: [{pods: {whole: 1}}, {pods: {half: 2}}]
---
kind: DeviceClass
metadata: {name: gpu}
---
kind: ResourceSlice
metadata: {name: counters}
spec:
  nodeName: old
  pool: {name: old, resourceSliceCount: 2}
  sharedCounters: [{name: gpu, counters: {left: {value: "1"}, right: {value: "1"}}}]
---
kind: ResourceSlice
metadata: {name: partitions}
spec:
  nodeName: old
  pool: {name: old, resourceSliceCount: 2}
  devices:
    - name: whole
      attributes: {size: {string: whole}}
      consumesCounters: [{counterSet: gpu, counters: {left: {value: "1"}, right: {value: "1"}}}]
    - name: left
      attributes: {size: {string: half}}
      consumesCounters: [{counterSet: gpu, counters: {left: {value: "1"}}}]
    - name: right
      attributes: {size: {string: half}}
      consumesCounters: [{counterSet: gpu, counters: {right: {value: "1"}}}]
---
kind: ResourceClaim
metadata: {name: first}
status:
  allocation:
    devices: {results: [{request: gpu, driver: gpu.io, pool: old, device: left}]}
---
kind: ResourceClaimTemplate
metadata: {name: half}
spec:
  spec:
    devices:
      requests:
        - {exactly: {deviceClassName: gpu, selectors: [{cel: {expression: "device.attributes['gpu.io'].size == 'half'"}}]}}
---
kind: Deployment
metadata: {name: half}
spec:
  replicas: 3
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: half}]
---
kind: ResourceClaimTemplate
metadata: {name: whole}
spec:
  spec:
    devices:
      requests:
        - {exactly: {deviceClassName: gpu, selectors: [{cel: {expression: "device.attributes['gpu.io'].size == 'whole'"}}]}}
---
kind: Deployment
metadata: {name: whole}
spec:
  replicas: 1
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: whole}]
