# The first successor could not start while the second pod has the claim, and the PDB would wait for it.
types:
  - {name: small, cpu: 4, price: 1.0}
  - {name: one, cpu: 4, price: 2.0, devices: [{count: 1}]}
nodes:
  - {name: stale, pool: default, type: one, drifted: true, pods: [web, web]}
expect:
  keep: {stale: DriftBlocked}
---
kind: PodTemplate
metadata: {name: web}
template:
  spec:
    resourceClaims: [{name: gpu, resourceClaimName: shared}]
---
kind: DeviceClass
metadata: {name: gpu}
---
kind: ResourceClaim
metadata: {name: shared}
spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu}}]}}
status:
  allocation:
    devices: {results: [{request: gpu, driver: gpu.io, pool: stale, device: device-0}]}
    nodeSelector:
      nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [stale]}]}]
---
kind: PodDisruptionBudget
metadata: {name: web}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: web}}
