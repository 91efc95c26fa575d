expect:
  launch: [{pods: {urgent: 3}}]
  refuse: [{pods: {job: 2}, reason: GangNoRoom}]
---
kind: NodePool
metadata: {name: default}
spec:
  limits: {cpu: 4}
---
kind: PriorityClass
metadata: {name: high}
value: 10
---
kind: Deployment
metadata: {name: urgent}
spec:
  replicas: 3
  template:
    spec:
      priorityClassName: high
---
apiVersion: scheduling.k8s.io/v1beta1
kind: PodGroup
metadata: {name: job}
spec:
  schedulingPolicy: {gang: {minCount: 2}}
---
kind: Deployment
metadata: {name: job}
spec:
  replicas: 2
  template:
    spec:
      schedulingGroup: {podGroupName: job}
