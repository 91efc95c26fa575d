nodes:
  - {name: old}
expect:
  launch: [{pods: {web: 1}}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector: {matchLabels: {app: web}}
---
kind: Pod
metadata:
  name: going
  labels: {app: web}
  deletionTimestamp: "2026-01-05T12:00:20Z"
spec:
  nodeName: old
