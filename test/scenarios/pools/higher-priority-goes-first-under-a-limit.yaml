expect:
  launch: [{pods: {urgent: 1}}]
  refuse: [{pods: {batch: 1}, reason: Limit}]
---
kind: NodePool
metadata: {name: default}
spec:
  limits: {nodes: "1"}
---
kind: Deployment
metadata: {name: batch}
spec:
  replicas: 1
  template:
    spec:
      containers: [{resources: {requests: {cpu: "16"}}}]
---
kind: Deployment
metadata: {name: urgent}
spec:
  replicas: 1
  template:
    spec:
      containers: [{resources: {requests: {cpu: "9"}}}]
      priorityClassName: high
---
kind: PriorityClass
metadata: {name: high}
value: 1000
