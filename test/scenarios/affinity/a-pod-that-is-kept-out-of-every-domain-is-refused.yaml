nodes:
  - {name: in-a, zone: a, pods: [loner]}
expect:
  refuse: [{pods: {web: 1}, reason: Repelled}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    spec:
      nodeSelector: {topology.kubernetes.io/zone: a}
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
