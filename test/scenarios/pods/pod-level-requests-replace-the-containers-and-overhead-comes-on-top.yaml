expect:
  launch: [{type: medium, cpu: 4.5}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    spec:
      resources: {requests: {cpu: "4"}}
      runtimeClassName: sandbox
---
kind: RuntimeClass
metadata: {name: sandbox}
handler: sandbox
overhead: {podFixed: {cpu: 500m}}
