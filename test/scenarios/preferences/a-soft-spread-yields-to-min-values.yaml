expect:
  launch: [{zones: [a, b, c], pods: {web: 3}}]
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
metadata: {name: web}
spec:
  replicas: 3
  template:
    spec:
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app: web}}
