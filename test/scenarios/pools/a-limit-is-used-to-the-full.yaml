# Three small nodes fit the limit, if no claim keeps a larger option.
expect:
  launch: [{types: [small]}, {types: [small]}, {types: [small]}]
  refuse: [{pods: {web: 1}, reason: Limit, says: cpu limit of 12}]
---
kind: NodePool
metadata: {name: default}
spec:
  limits: {cpu: "12"}
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 4
  template:
    spec:
      containers: [{ports: [{containerPort: 80, hostPort: 80}]}]
