expect:
  refuse:
    - {pods: {decode: 2, prefill: 2}, reason: GangNoRoom, says: in subgroup prefill}
    - {pods: {lonely: 2}, reason: GangTooFewGroups}
---
kind: NodePool
metadata: {name: default}
spec:
  limits: {cpu: 8}
---
apiVersion: scheduling.k8s.io/v1alpha3
kind: CompositePodGroup
metadata: {name: serving}
spec:
  schedulingPolicy: {gang: {minGroupCount: 2}}
---
apiVersion: scheduling.k8s.io/v1beta1
kind: PodGroup
metadata: {name: decode}
spec:
  schedulingPolicy: {gang: {minCount: 2}}
  parentCompositePodGroupName: serving
---
kind: Deployment
metadata: {name: decode}
spec:
  replicas: 2
  template:
    spec:
      schedulingGroup: {podGroupName: decode}
      containers: [{resources: {requests: {cpu: "3"}}}]
---
apiVersion: scheduling.k8s.io/v1beta1
kind: PodGroup
metadata: {name: prefill}
spec:
  schedulingPolicy: {gang: {minCount: 2}}
  parentCompositePodGroupName: serving
---
kind: Deployment
metadata: {name: prefill}
spec:
  replicas: 2
  template:
    spec:
      schedulingGroup: {podGroupName: prefill}
      containers: [{resources: {requests: {cpu: "3"}}}]
---
apiVersion: scheduling.k8s.io/v1alpha3
kind: CompositePodGroup
metadata: {name: pair}
spec:
  schedulingPolicy: {gang: {minGroupCount: 2}}
---
apiVersion: scheduling.k8s.io/v1beta1
kind: PodGroup
metadata: {name: lonely}
spec:
  schedulingPolicy: {gang: {minCount: 2}}
  parentCompositePodGroupName: pair
---
kind: Deployment
metadata: {name: lonely}
spec:
  replicas: 2
  template:
    spec:
      schedulingGroup: {podGroupName: lonely}
