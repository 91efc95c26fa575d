expect:
  launch: [{type: small, pods: {web: 2}, drivers: []}]
  refuse: [{pods: {web: 1}, reason: Devices}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]
---
kind: DeviceClass
metadata: {name: gpu}
---
kind: ResourceClaimTemplate
metadata: {name: gpu}
spec: {spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu}}]}}}
---
kind: ResourceSlice
metadata: {name: fabric}
spec:
  pool: {name: fabric}
  allNodes: true
  devices: [{name: first}, {name: second}]
