nodes:
  - {name: old, pool: default, pods: [other]}
expect:
  launch: [{}, {}]
  refuse: [{pods: {web: 3}, reason: Limit}]
---
kind: NodePool
metadata: {name: default}
spec:
  limits: {nodes: "3"}
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 5
  template:
    spec:
      containers: [{resources: {requests: {cpu: "10"}}}]
---
kind: PodTemplate
metadata: {name: other}
