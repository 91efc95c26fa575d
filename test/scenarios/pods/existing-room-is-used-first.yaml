# The node has room for two more pods, and the other three need a new one.
nodes:
  - {name: old, pods: [web, web]}
expect:
  place: [{node: old, pods: {web: 2}}]
  launch: [{type: small, pods: {web: 3}}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 5
