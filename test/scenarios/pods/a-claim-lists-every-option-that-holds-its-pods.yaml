expect:
  launch: [{type: medium, types: [medium, large], zones: [a, b, c]}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    spec:
      containers: [{resources: {requests: {cpu: "5"}}}]
