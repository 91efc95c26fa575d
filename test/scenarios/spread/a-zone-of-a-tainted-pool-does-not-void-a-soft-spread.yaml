# Reported in aws/karpenter-provider-aws#8637.
expect:
  launch: [{zones: [a], pods: {web: 4}}, {zones: [b], pods: {web: 4}}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 8
  template:
    spec:
      topologySpreadConstraints:
        - {topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: web}}}
---
kind: NodePool
metadata: {name: default}
spec:
  template:
    spec:
      requirements: [{key: topology.kubernetes.io/zone, operator: In, values: [a, b]}]
---
kind: NodePool
metadata: {name: other}
spec:
  template:
    spec:
      requirements: [{key: topology.kubernetes.io/zone, operator: In, values: [c]}]
      taints: [{key: team, effect: NoSchedule}]
