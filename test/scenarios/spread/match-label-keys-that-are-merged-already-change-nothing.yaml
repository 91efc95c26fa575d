# Reported in kubernetes-sigs/karpenter#2479.
expect:
  launch: [{pods: {web: 2}}, {pods: {web: 2}}]
---
kind: Deployment
metadata: {name: first}
spec:
  replicas: 2
  template:
    metadata:
      labels: {app: web, rev: first}
    spec:
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          matchLabelKeys: [rev]
          labelSelector: {matchLabels: {app: web}, matchExpressions: [{key: rev, operator: In, values: [first]}]}
---
kind: Deployment
metadata: {name: second}
spec:
  replicas: 2
  template:
    metadata:
      labels: {app: web, rev: second}
    spec:
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          matchLabelKeys: [rev]
          labelSelector: {matchLabels: {app: web}, matchExpressions: [{key: rev, operator: In, values: [second]}]}
