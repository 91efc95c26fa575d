nodes:
  - name: dead
    pool: default
    node: {status: {conditions: [{type: Ready, status: Unknown, lastTransitionTime: "2026-01-05T11:30:00Z"}]}}
  - name: recent
    pool: default
    node: {status: {conditions: [{type: Ready, status: Unknown, lastTransitionTime: "2026-01-05T11:31:00Z"}]}}
  - {name: n0, pool: default, pods: [web]}
  - {name: n1, pool: default, pods: [web]}
  - {name: n2, pool: default, pods: [web]}
  - {name: n3, pool: default, pods: [web]}
  - {name: n4, pool: default, pods: [web]}
  - {name: n5, pool: default, pods: [web]}
  - {name: n6, pool: default, pods: [web]}
  - {name: n7, pool: default, pods: [web]}
expect:
  remove: [{nodes: [dead], reason: Unhealthy}]
  keep: {recent: Budget}
---
kind: PodTemplate
metadata: {name: web}
template:
  spec:
    containers: [{resources: {requests: {cpu: "4"}}}]
