# Placed in order of priority, the pods use up the limit with one still to come. Packed tightly, they all fit.
types:
  - {name: small, cpu: 4, price: 1}
expect:
  launch: [{pool: heavy}, {pool: heavy}, {pool: heavy}]
---
kind: NodePool
metadata: {name: heavy}
spec:
  weight: 10
  limits: {nodes: "3"}
---
kind: NodePool
metadata: {name: light}
---
kind: Deployment
metadata: {name: first}
spec:
  replicas: 2
  template:
    spec:
      containers: [{resources: {requests: {cpu: "1"}}}]
      priorityClassName: high
---
kind: Deployment
metadata: {name: second}
spec:
  replicas: 3
  template:
    spec:
      containers: [{resources: {requests: {cpu: "2.5"}}}]
---
kind: PriorityClass
metadata: {name: high}
value: 1000
