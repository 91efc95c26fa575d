flags: [--ignore-dra-requests]
expect:
  launch: [{type: large}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    spec:
      containers: [{resources: {requests: {cpu: "7"}}}]
---
kind: DaemonSet
metadata: {name: agent}
spec:
  template:
    spec:
      containers: [{resources: {requests: {cpu: "2"}}}]
      resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]
