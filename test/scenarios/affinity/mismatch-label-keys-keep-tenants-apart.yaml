expect:
  launch: [{pods: {job: 2}}, {pods: {job: 2}}]
---
kind: Deployment
metadata: {name: red}
spec:
  replicas: 2
  template:
    metadata:
      labels: {app: job, tenant: red}
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector: {matchLabels: {app: job}}
              mismatchLabelKeys: [tenant]
---
kind: Deployment
metadata: {name: blue}
spec:
  replicas: 2
  template:
    metadata:
      labels: {app: job, tenant: blue}
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector: {matchLabels: {app: job}}
              mismatchLabelKeys: [tenant]
