expect:
  launch: [{pods: {web: 1}}, {pods: {web: 1}}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  template:
    spec:
      initContainers:
        - {name: proxy, image: proxy, restartPolicy: Always, ports: [{containerPort: 80, hostPort: 80}]}
