nodes:
  - {name: old, pods: [first]}
expect:
  place: [{node: old, pods: {first: 2}}]
  launch: [{pods: {second: 2}}, {pods: {third: 2}}]
---
kind: Deployment
metadata: {name: first}
spec:
  replicas: 2
  template:
    metadata: {labels: {job: first}}
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector: {matchExpressions: [{key: job, operator: Exists}]}
              mismatchLabelKeys: [job]
---
kind: Deployment
metadata: {name: second}
spec:
  replicas: 2
  template:
    metadata: {labels: {job: second}}
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector: {matchExpressions: [{key: job, operator: Exists}]}
              mismatchLabelKeys: [job]
---
kind: Deployment
metadata: {name: third}
spec:
  replicas: 2
  template:
    metadata: {labels: {job: third}}
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector: {matchExpressions: [{key: job, operator: Exists}]}
              mismatchLabelKeys: [job]
