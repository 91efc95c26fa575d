expect:
  launch: [{types: [medium]}]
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
            - topologyKey: kubernetes.io/hostname
              labelSelector: {matchLabels: {app: agent}}
---
kind: DaemonSet
metadata: {name: agent}
spec:
  template:
    spec:
      nodeSelector: {node.kubernetes.io/instance-type: medium}
