expect:
  launch: [{type: medium, pods: {job: 8}}]
  refuse: [{pods: {job: 2}, reason: Limit}]
---
kind: NodePool
metadata: {name: default}
spec:
  limits: {cpu: 8}
---
apiVersion: scheduling.k8s.io/v1beta1
kind: PodGroup
metadata: {name: job}
spec:
  schedulingPolicy: {gang: {minCount: 4}}
---
kind: Deployment
metadata: {name: job}
spec:
  replicas: 10
  template:
    spec:
      schedulingGroup: {podGroupName: job}
