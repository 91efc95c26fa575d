types: [{name: small, cpu: 4, price: 1}]
expect:
  launch: [{pods: {first: 1}}, {pods: {first: 1}}]
  refuse: [{pods: {second: 2}, reason: GangNoRoom, says: in subgroup second}]
---
kind: NodePool
metadata: {name: default}
spec:
  limits: {nodes: 3}
---
apiVersion: scheduling.run.ai/v2alpha2
kind: PodGroup
metadata: {name: job}
spec:
  minSubGroup: 1
  subGroups: [{name: first, minMember: 2}, {name: second, minMember: 2}]
---
kind: Deployment
metadata: {name: first}
spec:
  replicas: 2
  template:
    metadata: {annotations: {pod-group-name: job}, labels: {kai.scheduler/subgroup-name: first}}
    spec:
      schedulerName: kai-scheduler
      containers: [{resources: {requests: {cpu: "3"}}}]
---
kind: Deployment
metadata: {name: second}
spec:
  replicas: 2
  template:
    metadata: {annotations: {pod-group-name: job}, labels: {kai.scheduler/subgroup-name: second}}
    spec:
      schedulerName: kai-scheduler
      containers: [{resources: {requests: {cpu: "3"}}}]
