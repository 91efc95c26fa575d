nodes:
  - {name: full, zone: c, pods: [db]}
expect:
  launch: [{zones: [c], pods: {named: 1, selected: 1}}]
  refuse: [{pods: {own: 1}, reason: Affinity}]
---
kind: Deployment
metadata: {name: named}
spec:
  replicas: 1
  template:
    spec:
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: topology.kubernetes.io/zone
              labelSelector: {matchLabels: {app: db}}
              namespaces: [data]
---
kind: Deployment
metadata: {name: selected}
spec:
  replicas: 1
  template:
    spec:
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: topology.kubernetes.io/zone
              labelSelector: {matchLabels: {app: db}}
              namespaceSelector: {matchLabels: {tier: storage}}
---
kind: Deployment
metadata: {name: own}
spec:
  replicas: 1
  template:
    spec:
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: topology.kubernetes.io/zone
              labelSelector: {matchLabels: {app: db}}
---
kind: PodTemplate
metadata: {name: db, namespace: data}
template:
  spec:
    containers: [{resources: {requests: {cpu: "4"}}}]
---
kind: Namespace
metadata:
  name: data
  labels: {tier: storage}
