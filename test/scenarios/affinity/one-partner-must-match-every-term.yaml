nodes:
  - {name: old, pods: [db, cache]}
expect:
  refuse: [{pods: {web: 1}, reason: Affinity}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    spec:
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: topology.kubernetes.io/zone, labelSelector: {matchLabels: {app: db}}}
            - {topologyKey: topology.kubernetes.io/zone, labelSelector: {matchLabels: {app: cache}}}
---
kind: PodTemplate
metadata: {name: db}
---
kind: PodTemplate
metadata: {name: cache}
