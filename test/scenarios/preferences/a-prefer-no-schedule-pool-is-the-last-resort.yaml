expect:
  launch:
    - {pool: plain, pods: {web: 1}}
    - {pool: reluctant, pods: {tied: 1}}
---
kind: NodePool
metadata: {name: reluctant}
spec:
  weight: 10
  template:
    spec:
      taints: [{key: dedicated, effect: PreferNoSchedule}]
---
kind: NodePool
metadata: {name: plain}
spec:
  template:
    spec:
      requirements:
        - {key: topology.kubernetes.io/zone, operator: In, values: [a]}
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    spec:
      containers: [{resources: {requests: {cpu: "16"}}}]
---
kind: Deployment
metadata: {name: tied}
spec:
  replicas: 1
  template:
    spec:
      nodeSelector: {topology.kubernetes.io/zone: b}
