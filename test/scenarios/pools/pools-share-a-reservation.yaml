types:
  - {name: small, cpu: 4, price: 1, reserved: 1}
expect:
  launch: [{capacityTypes: [reserved]}, {capacityTypes: [on-demand]}]
---
kind: NodePool
metadata: {name: red}
---
kind: NodePool
metadata: {name: blue}
---
kind: Deployment
metadata: {name: red}
spec:
  replicas: 1
  template:
    spec:
      nodeSelector: {karpenter.sh/nodepool: red}
---
kind: Deployment
metadata: {name: blue}
spec:
  replicas: 1
  template:
    spec:
      nodeSelector: {karpenter.sh/nodepool: blue}
