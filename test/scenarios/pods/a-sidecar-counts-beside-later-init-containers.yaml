# Reported in kubernetes-sigs/karpenter#479.
expect:
  launch: [{type: medium, cpu: 6}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    spec:
      containers: [{resources: {requests: {cpu: "3"}}}]
      initContainers:
        - {name: proxy, image: proxy, restartPolicy: Always, resources: {requests: {cpu: "2"}}}
        - {name: migrate, image: app, resources: {requests: {cpu: "4"}}}
