expect:
  refuse: [{pods: {web: 1}, reason: HostPort}]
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
      containers: [{ports: [{containerPort: 80, hostPort: 80}]}]
