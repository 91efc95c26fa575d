types:
  - {name: small, cpu: 4, price: 1, zones: [a], soldOut: true}
  - {name: medium, cpu: 8, price: 2, zones: [b]}
nodes: [{name: first, pods: [job]}]
expect:
  refuse: [{pods: {job: 1}, reason: GangNoRoom, says: "within topology.kubernetes.io/zone=a, and only 0"}]
---
apiVersion: scheduling.k8s.io/v1beta1
kind: PodGroup
metadata: {name: job}
spec:
  schedulingPolicy: {gang: {minCount: 2}}
  schedulingConstraints: {topology: [{key: topology.kubernetes.io/zone}]}
---
kind: Deployment
metadata: {name: job}
spec:
  replicas: 1
  template:
    spec:
      schedulingGroup: {podGroupName: job}
      containers: [{resources: {requests: {cpu: "3"}}}]
