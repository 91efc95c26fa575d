nodes:
  - {name: one, node: {metadata: {labels: {rack: r1}}}}
  - {name: two, node: {metadata: {labels: {rack: r2}}}}
  - {name: three, node: {metadata: {labels: {rack: r2}}}}
expect:
  place: [{node: two, pods: {pair: 1}}, {node: three, pods: {pair: 1}}]
  refuse: [{pods: {big: 3}, reason: GangNoDomain, says: needs one rack}]
---
apiVersion: scheduling.k8s.io/v1beta1
kind: PodGroup
metadata: {name: big}
spec:
  schedulingPolicy: {gang: {minCount: 3}}
  schedulingConstraints: {topology: [{key: rack}]}
---
kind: Deployment
metadata: {name: big}
spec:
  replicas: 3
  template:
    spec:
      schedulingGroup: {podGroupName: big}
      containers: [{resources: {requests: {cpu: "3"}}}]
---
apiVersion: scheduling.k8s.io/v1beta1
kind: PodGroup
metadata: {name: pair}
spec:
  schedulingPolicy: {gang: {minCount: 2}}
  schedulingConstraints: {topology: [{key: rack}]}
---
kind: Deployment
metadata: {name: pair}
spec:
  replicas: 2
  template:
    spec:
      schedulingGroup: {podGroupName: pair}
      containers: [{resources: {requests: {cpu: "3"}}}]
