nodes:
  - {name: kept, pool: default, pods: [bare]}
  - {name: spare, pool: default, pods: [willing]}
  - {name: unmanaged}
expect:
  remove: [{nodes: [spare], launch: []}]
  keep: {kept: BarePod}
---
kind: PodTemplate
metadata: {name: bare}
template: {metadata: {ownerReferences: []}}
---
kind: PodTemplate
metadata: {name: willing}
template:
  metadata: {ownerReferences: [], annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "true"}}
