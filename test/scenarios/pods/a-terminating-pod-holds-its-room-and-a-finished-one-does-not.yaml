nodes:
  - {name: old}
expect:
  place: [{node: old, pods: {web: 1}}]
  launch: [{pods: {web: 1}}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  template:
    spec:
      containers: [{resources: {requests: {cpu: "2"}}}]
---
kind: Pod
metadata:
  name: going
  deletionTimestamp: "2026-01-05T12:00:20Z"
spec:
  nodeName: old
  containers: [{resources: {requests: {cpu: "2"}}}]
---
kind: Pod
metadata: {name: done}
spec:
  nodeName: old
  containers: [{resources: {requests: {cpu: "2"}}}]
status: {phase: Succeeded}
