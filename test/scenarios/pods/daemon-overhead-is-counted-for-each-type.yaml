# Reported in kubernetes-sigs/karpenter#715. The 3-CPU daemon never runs on the small type.
types:
  - {name: small, cpu: 4, price: 1}
  - {name: large, cpu: 16, price: 4}
expect:
  launch: [{type: small, types: [small, large], cpu: 2.5}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    spec:
      containers: [{resources: {requests: {cpu: "2"}}}]
---
kind: DaemonSet
metadata: {name: light}
spec:
  template:
    spec:
      containers: [{resources: {requests: {cpu: "0.5"}}}]
      nodeSelector: {node.kubernetes.io/instance-type: small}
---
kind: DaemonSet
metadata: {name: heavy}
spec:
  template:
    spec:
      containers: [{resources: {requests: {cpu: "3"}}}]
      nodeSelector: {node.kubernetes.io/instance-type: large}
