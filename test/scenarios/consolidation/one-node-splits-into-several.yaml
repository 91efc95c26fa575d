nodes:
  - {name: roomy, pool: default, type: large, pods: [web, web, web]}
expect:
  remove: [{nodes: [roomy], launch: [{type: small}, {type: medium}]}]
  cost: 2.9
---
kind: PodTemplate
metadata: {name: web}
template:
  spec:
    containers: [{resources: {requests: {cpu: "4"}}}]
