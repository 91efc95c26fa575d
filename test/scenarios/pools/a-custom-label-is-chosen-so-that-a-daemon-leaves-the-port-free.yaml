expect:
  launch: [{labels: {team: red}}]
---
kind: NodePool
metadata: {name: default}
spec:
  template:
    spec:
      requirements:
        - {key: team, operator: In, values: [blue, red]}
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    spec:
      containers: [{ports: [{containerPort: 80, hostPort: 80}]}]
---
kind: DaemonSet
metadata: {name: ingress}
spec:
  template:
    spec:
      nodeSelector: {team: blue}
      containers: [{ports: [{containerPort: 80, hostPort: 80}]}]
