expect:
  launch: [{pods: {web: 1}}, {pods: {web: 1}}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  template:
    metadata: {labels: {part: shop}}
    spec:
      topologySpreadConstraints:
        - {topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {part: shop}}}
---
kind: DaemonSet
metadata: {name: agent}
spec:
  template:
    metadata: {labels: {part: shop}}
