# The smallest member fits no pool, and a larger one stands in for it.
expect:
  launch: [{pods: {worker: 2}}]
  refuse: [{pods: {picky: 1}, reason: Label}]
---
apiVersion: scheduling.k8s.io/v1beta1
kind: PodGroup
metadata: {name: job}
spec:
  schedulingPolicy: {gang: {minCount: 2}}
---
kind: Deployment
metadata: {name: picky}
spec:
  replicas: 1
  template:
    spec:
      schedulingGroup: {podGroupName: job}
      nodeSelector: {kubernetes.io/arch: arm64}
---
kind: Deployment
metadata: {name: worker}
spec:
  replicas: 2
  template:
    spec:
      schedulingGroup: {podGroupName: job}
      containers: [{resources: {requests: {cpu: "2"}}}]
