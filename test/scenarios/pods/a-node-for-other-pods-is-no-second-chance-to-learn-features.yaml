expect:
  launch: any
  refuse: [{pods: {web: 1}}]
---
kind: Deployment
metadata: {name: other}
spec:
  replicas: 1
  template:
    spec:
      containers: [{resources: {requests: {cpu: "2"}}}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  template:
    spec:
      hostNetwork: true
      hostUsers: false
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: topology.kubernetes.io/zone
              labelSelector: {matchLabels: {app: web}}
