types:
  - {name: small, cpu: 4, price: 1}
  - {name: large, cpu: 16, price: 4, soldOut: true}
expect:
  refuse: [{pods: {leader: 1, worker: 3}, reason: GangNoRoom, says: have no capacity now}]
---
apiVersion: scheduling.k8s.io/v1beta1
kind: PodGroup
metadata: {name: job}
spec:
  schedulingPolicy: {gang: {minCount: 4}}
---
kind: Deployment
metadata: {name: leader}
spec:
  replicas: 1
  template:
    spec:
      schedulingGroup: {podGroupName: job}
      nodeSelector: {node.kubernetes.io/instance-type: large}
---
kind: Deployment
metadata: {name: worker}
spec:
  replicas: 3
  template:
    spec:
      schedulingGroup: {podGroupName: job}
