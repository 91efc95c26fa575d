types:
  - {name: small, cpu: 4, price: 1, soldOut: true}
  - {name: medium, cpu: 8, price: 2}
expect:
  launch: [{types: [medium], pods: {web: 1}}]
  refuse: [{pods: {picky: 1}, reason: Unavailable}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
---
kind: Deployment
metadata: {name: picky}
spec:
  replicas: 1
  template:
    spec:
      nodeSelector: {node.kubernetes.io/instance-type: small}
