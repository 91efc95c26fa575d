# The free room in zone a would save one node of three, and the bargain in zone c saves more.
types:
  - {name: small, cpu: 4, price: 1}
  - {name: bargain, cpu: 4, price: 0.5, zones: [c]}
nodes: [{name: spare}]
expect:
  launch: [{zones: [c], pods: {job: 1}}, {zones: [c], pods: {job: 1}}, {zones: [c], pods: {job: 1}}]
---
apiVersion: scheduling.k8s.io/v1beta1
kind: PodGroup
metadata: {name: job}
spec:
  schedulingPolicy: {gang: {minCount: 3}}
  schedulingConstraints: {topology: [{key: topology.kubernetes.io/zone}]}
---
kind: Deployment
metadata: {name: job}
spec:
  replicas: 3
  template:
    spec:
      schedulingGroup: {podGroupName: job}
      containers: [{resources: {requests: {cpu: "3"}}}]
