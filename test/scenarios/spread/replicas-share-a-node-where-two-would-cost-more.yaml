expect:
  launch: [{type: medium, zones: [a, b, c], pods: {web: 8}}]
---
kind: Deployment
metadata: {name: web}
spec: {replicas: 8}
