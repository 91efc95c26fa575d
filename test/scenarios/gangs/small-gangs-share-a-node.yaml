# The limit leaves room for one node, so the second gang has to fit beside the first.
expect:
  launch: [{type: medium, pods: {one: 2, two: 4, web: 1}}]
---
kind: NodePool
metadata: {name: default}
spec:
  limits: {nodes: 1}
---
apiVersion: scheduling.k8s.io/v1beta1
kind: PodGroup
metadata: {name: one}
spec:
  schedulingPolicy: {gang: {minCount: 2}}
---
kind: Deployment
metadata: {name: one}
spec:
  replicas: 2
  template:
    spec:
      schedulingGroup: {podGroupName: one}
---
apiVersion: scheduling.k8s.io/v1beta1
kind: PodGroup
metadata: {name: two}
spec:
  schedulingPolicy: {gang: {minCount: 4}}
---
kind: Deployment
metadata: {name: two}
spec:
  replicas: 4
  template:
    spec:
      schedulingGroup: {podGroupName: two}
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
