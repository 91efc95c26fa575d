expect:
  launch: [{zones: [b]}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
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
  nodeSelector:
    nodeSelectorTerms: [{matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [b]}]}]
  devices: [{name: first}]
