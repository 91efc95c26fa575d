nodes:
  - {name: old, pods: [previous]}
expect:
  place: [{node: old, pods: {web: 1}}]
  launch: [{pods: {web: 1}}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  template:
    metadata:
      labels: {rev: new}
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector: {matchLabels: {app: web}}
              matchLabelKeys: [rev]
---
kind: PodTemplate
metadata: {name: previous}
template:
  metadata:
    labels: {app: web, rev: old}
