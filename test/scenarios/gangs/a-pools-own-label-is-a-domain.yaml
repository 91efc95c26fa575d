types: [{name: small, cpu: 4, price: 1}]
nodes: [{name: first, pods: [job], node: {metadata: {labels: {block: two}}}}]
expect:
  launch: [{labels: {block: two}, pods: {job: 1}}]
---
kind: NodePool
metadata: {name: default}
spec:
  template: {spec: {requirements: [{key: block, operator: In, values: [one, two]}]}}
---
apiVersion: scheduling.k8s.io/v1beta1
kind: PodGroup
metadata: {name: job}
spec:
  schedulingPolicy: {gang: {minCount: 2}}
  schedulingConstraints: {topology: [{key: block}]}
---
kind: Deployment
metadata: {name: job}
spec:
  replicas: 1
  template:
    spec:
      schedulingGroup: {podGroupName: job}
      containers: [{resources: {requests: {cpu: "3"}}}]
