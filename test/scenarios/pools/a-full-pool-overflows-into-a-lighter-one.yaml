expect:
  launch: [{pool: heavy, pods: {web: 1}}, {pool: light, pods: {web: 1}}]
---
kind: NodePool
metadata: {name: heavy}
spec:
  weight: 10
  limits: {cpu: "16"}
---
kind: NodePool
metadata: {name: light}
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  template:
    spec:
      containers: [{resources: {requests: {cpu: "10"}}}]
