expect:
  launch: [{pods: {a-web: 1, db: 1}}]
---
kind: Deployment
metadata: {name: a-web}
spec:
  replicas: 1
  template:
    spec:
      containers: [{resources: {requests: {cpu: "2"}}}]
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector: {matchLabels: {app: db}}
---
kind: Deployment
metadata: {name: db}
spec:
  replicas: 1
