# Too many pods for the limit. The giant would take more of them, at five times the rate.
types:
  - {name: plain, cpu: 4, price: 1}
  - {name: giant, cpu: 10, price: 12}
expect:
  launch: [{type: plain, pods: {web: 4}}, {type: plain, pods: {web: 4}}]
  refuse: [{pods: {web: 4}, reason: Limit}]
---
kind: NodePool
metadata: {name: default}
spec:
  limits: {cpu: 10}
---
kind: Deployment
metadata: {name: web}
spec: {replicas: 12}
