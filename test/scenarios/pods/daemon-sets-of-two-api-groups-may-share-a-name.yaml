expect:
  launch: [{type: medium}]
---
kind: DaemonSet
metadata: {name: agent}
spec:
  template:
    spec:
      containers: [{resources: {requests: {cpu: "1"}}}]
---
apiVersion: apps.kruise.io/v1alpha1
kind: DaemonSet
metadata: {name: agent}
spec:
  template:
    spec:
      containers: [{resources: {requests: {cpu: "2"}}}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    spec:
      containers: [{resources: {requests: {cpu: "2"}}}]
