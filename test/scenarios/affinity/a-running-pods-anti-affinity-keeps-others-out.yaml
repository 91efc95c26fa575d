nodes:
  - {name: in-a, zone: a, pods: [loner]}
expect:
  launch: [{zones: [b, c]}]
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
        requiredDuringSchedulingIgnoredDuringExecution:
          - topologyKey: topology.kubernetes.io/zone
            labelSelector: {matchLabels: {app: web}}
