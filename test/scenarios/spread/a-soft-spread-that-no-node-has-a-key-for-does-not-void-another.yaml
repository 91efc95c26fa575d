expect:
  launch: [{zones: [a], pods: {web: 4}}, {zones: [b], pods: {web: 4}}]
---
kind: NodePool
metadata: {name: default}
spec:
  template:
    spec:
      requirements: [{key: topology.kubernetes.io/zone, operator: In, values: [a, b]}]
---
kind: NodePool
metadata: {name: tainted}
spec:
  template:
    spec:
      requirements: [{key: topology.kubernetes.io/zone, operator: In, values: [c]}]
      taints: [{key: gpu, effect: NoSchedule}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 8
  template:
    spec:
      topologySpreadConstraints:
        - {topologyKey: example.com/rack, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: web}}}
        - {topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: web}}}
