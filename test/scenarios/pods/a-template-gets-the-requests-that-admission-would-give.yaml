# One container takes its own limit, and the other the LimitRange's default.
expect:
  launch: [{type: medium, cpu: 5}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    spec:
      containers:
        - {name: limited, resources: {requests: null, limits: {cpu: "3"}}}
        - {name: bare, resources: null}
---
kind: LimitRange
metadata: {name: defaults}
spec:
  limits: [{type: Container, defaultRequest: {cpu: "2"}}]
