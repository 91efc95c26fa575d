nodes:
  - {name: old, pods: [loner]}
expect:
  place: [{node: old}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
---
kind: PodTemplate
metadata: {name: loner}
template:
  spec:
    affinity:
      podAntiAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 50
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              labelSelector: {matchLabels: {app: web}}
