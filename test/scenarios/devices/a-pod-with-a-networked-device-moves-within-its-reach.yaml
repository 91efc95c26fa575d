nodes:
  - {name: roomy, pool: default, type: large, zone: b, pods: [web]}
expect:
  remove: [{launch: [{type: small, zones: [b]}]}]
---
kind: PodTemplate
metadata: {name: web}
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
  perDeviceNodeSelection: true
  devices: [{name: first, nodeSelector: {nodeSelectorTerms: [{matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [b]}]}]}}]
