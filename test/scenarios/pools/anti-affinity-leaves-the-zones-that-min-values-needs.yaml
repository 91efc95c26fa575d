# The first pod may land anywhere, so the second waits until it has.
expect:
  launch: [{zones: [a, b, c], pods: {db: 1}}]
  refuse: [{pods: {db: 1}}]
---
kind: NodePool
metadata: {name: default}
spec:
  template:
    spec:
      requirements:
        - {key: topology.kubernetes.io/zone, operator: Exists, minValues: 2}
---
kind: Deployment
metadata: {name: db}
spec:
  replicas: 2
  template:
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: topology.kubernetes.io/zone
              labelSelector: {matchLabels: {app: db}}
