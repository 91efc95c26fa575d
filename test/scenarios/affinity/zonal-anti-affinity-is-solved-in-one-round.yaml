expect:
  launch: [{zones: [a]}, {zones: [b]}, {zones: [c]}]
  refuse: [{pods: {db: 1}, reason: AntiAffinity}]
---
kind: Deployment
metadata: {name: db}
spec:
  replicas: 4
  template:
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: topology.kubernetes.io/zone
              labelSelector: {matchLabels: {app: db}}
