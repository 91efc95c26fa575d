expect:
  launch: [{pods: {web: 1}}]
  refuse: [{pods: {web: 2}, reason: FeaturesUnknown}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  template:
    spec:
      containers: [{resources: {requests: {cpu: "10"}}}]
      hostNetwork: true
      hostUsers: false
