# The second web pod could join the first only if the new node were sure to be in zone a.
nodes:
  - {name: in-a, zone: a, pods: [web]}
expect:
  launch: [{zones: [a, b, c], pods: {big: 1}}]
  refuse: [{pods: {web: 1}}]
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
metadata: {name: big}
spec:
  replicas: 1
  template:
    spec:
      containers: [{resources: {requests: {cpu: "8"}}}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    spec:
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: web}}
