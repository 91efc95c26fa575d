# The limit would hold three of the four pods of `big`. The three of `scarce` need a reservation, of which two
# slots are left and the rest is unavailable. Neither gang gets a node, which leaves the limit to `fits`.
types:
  - {name: small, cpu: 4, price: 1}
  - {name: rare, cpu: 4, price: 9, reserved: 2}
  - {name: huge, cpu: 16, price: 20, reserved: 5, soldOut: true}
expect:
  launch: [{pool: default, pods: {fits: 1}}, {pool: default, pods: {fits: 1}}]
  refuse:
    - {pods: {big: 4}, reason: GangNoRoom, says: "only 3 would have one. Pod default/big-3: a node for it would take"}
    - {pods: {scarce: 3}, reason: GangNoRoom, says: "only 2 would have one"}
---
kind: NodePool
metadata: {name: default}
spec:
  limits: {cpu: 12}
  template: {spec: {requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [small]}]}}
---
kind: NodePool
metadata: {name: reserved}
spec:
  template: {spec: {taints: [{key: reserved, effect: NoSchedule}]}}
---
apiVersion: scheduling.k8s.io/v1alpha1
kind: Workload
metadata: {name: big}
spec:
  podGroups: [{name: workers, policy: {gang: {minCount: 4}}}]
---
kind: Deployment
metadata: {name: big}
spec:
  replicas: 4
  template:
    spec:
      workloadRef: {name: big, podGroup: workers}
      containers: [{resources: {requests: {cpu: "3"}}}]
---
apiVersion: scheduling.k8s.io/v1alpha1
kind: Workload
metadata: {name: fits}
spec:
  podGroups: [{name: workers, policy: {gang: {minCount: 2}}}]
---
kind: Deployment
metadata: {name: fits}
spec:
  replicas: 2
  template:
    spec:
      workloadRef: {name: fits, podGroup: workers}
      containers: [{resources: {requests: {cpu: "3"}}}]
---
apiVersion: scheduling.k8s.io/v1alpha1
kind: Workload
metadata: {name: scarce}
spec:
  podGroups: [{name: workers, policy: {gang: {minCount: 3}}}]
---
kind: Deployment
metadata: {name: scarce}
spec:
  replicas: 3
  template:
    spec:
      workloadRef: {name: scarce, podGroup: workers}
      tolerations: [{key: reserved, operator: Exists}]
      nodeSelector: {karpenter.sh/capacity-type: reserved}
      containers: [{resources: {requests: {cpu: "3"}}}]
