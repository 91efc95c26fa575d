types: [{name: small, cpu: 4, price: 1}]
nodes:
  - {name: going, zone: c, pool: default, leaving: true, pods: [job]}
  - {name: staying, zone: c, pool: default, pods: [job]}
expect:
  launch: [{zones: [c], pods: {job: 1}}]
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
  replicas: 0
  template:
    spec:
      schedulingGroup: {podGroupName: job}
      containers: [{resources: {requests: {cpu: "3"}}}]
