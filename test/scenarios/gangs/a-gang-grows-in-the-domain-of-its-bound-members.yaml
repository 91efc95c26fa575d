# So does the member beyond the minimum, though another zone has room for it.
types: [{name: small, cpu: 4, price: 1}]
nodes: [{name: first, zone: b, pods: [job]}, {name: spare, zone: a}]
expect:
  launch: [{zones: [b], pods: {job: 1}}, {zones: [b], pods: {job: 1}}]
---
apiVersion: scheduling.k8s.io/v1alpha2
kind: PodGroup
metadata: {name: job}
spec:
  schedulingPolicy: {gang: {minCount: 2}}
  schedulingConstraints: {topology: [{key: topology.kubernetes.io/zone}]}
---
kind: Deployment
metadata: {name: job}
spec:
  replicas: 2
  template:
    spec:
      schedulingGroup: {podGroupName: job}
      containers: [{resources: {requests: {cpu: "3"}}}]
