expect:
  launch: [{pods: {first: 1, second: 1, udp: 1}}]
---
kind: Deployment
metadata: {name: first}
spec:
  replicas: 1
  template:
    spec:
      containers: [{ports: [{containerPort: 53, hostPort: 53, hostIP: 10.0.0.1}]}]
---
kind: Deployment
metadata: {name: second}
spec:
  replicas: 1
  template:
    spec:
      containers: [{ports: [{containerPort: 53, hostPort: 53, hostIP: 10.0.0.2}]}]
---
kind: Deployment
metadata: {name: udp}
spec:
  replicas: 1
  template:
    spec:
      containers: [{ports: [{containerPort: 53, hostPort: 53, protocol: UDP}]}]
