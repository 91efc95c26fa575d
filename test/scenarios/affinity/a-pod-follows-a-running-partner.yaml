nodes:
  - {name: full, zone: b, pods: [db]}
expect:
  launch: [{zones: [b]}]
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
            - topologyKey: topology.kubernetes.io/zone
              labelSelector: {matchLabels: {app: db}}
---
kind: PodTemplate
metadata: {name: db}
template:
  spec:
    containers: [{resources: {requests: {cpu: "4"}}}]
