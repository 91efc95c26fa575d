nodes:
  - {name: in-a, zone: a, pods: [db]}
expect:
  place: [{node: in-a}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    spec:
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 50
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                labelSelector: {matchLabels: {app: db}}
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 1
              preference: {matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [a]}]}
---
kind: PodTemplate
metadata: {name: db}
