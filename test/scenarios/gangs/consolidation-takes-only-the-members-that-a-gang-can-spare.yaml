nodes:
  - {name: a, pool: default, type: large, pods: [job]}
  - {name: b, pool: default, type: large, pods: [job]}
  - {name: c, pool: default, type: large, pods: [job]}
expect:
  remove: [{nodes: [c]}]
  keep: {a: Gang, b: Gang}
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
  replicas: 0
  template:
    spec:
      schedulingGroup: {podGroupName: job}
